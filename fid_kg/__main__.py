from fid_kg.cli.app import main

main()
