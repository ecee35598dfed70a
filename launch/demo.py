"""`python launch/demo.py FLAGS` is `sceneparse demo FLAGS`."""

import sys

from sceneparse_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["demo", *sys.argv[1:]]))
