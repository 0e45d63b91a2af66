"""Makes the built-in linker: `python -m benchmarks.default_linker DATA_FOLDER`."""
