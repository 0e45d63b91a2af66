import sys

from fid_kg.cli.app import main

# `python -m` puts the current folder first, where a user's own preprocess.py would shadow our package.
sys.path.append(sys.path.pop(0))
main()
