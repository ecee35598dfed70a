"""`python launch/refine.py FLAGS` is `sceneparse refine FLAGS`."""

import sys

from sceneparse_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["refine", *sys.argv[1:]]))
