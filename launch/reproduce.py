"""`python launch/reproduce.py FLAGS` is `sceneparse reproduce FLAGS`."""

import sys

from sceneparse_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["reproduce", *sys.argv[1:]]))
