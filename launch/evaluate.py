"""`python launch/evaluate.py FLAGS` is `sceneparse evaluate FLAGS`."""

import sys

from sceneparse_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
