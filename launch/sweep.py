"""`python launch/sweep.py FLAGS` is `sceneparse sweep FLAGS`."""

import sys

from sceneparse_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
