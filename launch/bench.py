"""`python launch/bench.py FLAGS` is `sceneparse bench FLAGS`."""

import sys

from sceneparse_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["bench", *sys.argv[1:]]))
