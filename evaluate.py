"""`fid-kg evaluate`, as a script for `accelerate launch`."""

import sys

from fid_kg.cli.app import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
