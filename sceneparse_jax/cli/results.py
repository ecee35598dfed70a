"""What the verbs print when they end."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sceneparse_jax.pipeline.outputs import Written


def print_written(written: "Written") -> int:
    """Lists the images that failed, and returns the exit status."""
    for reason in written.failures.values():
        print(f"Skipped: {reason}", file=sys.stderr)
    if written.count:
        total = written.count + len(written.failures)
        print(f"Labelled {written.count} of {total} image{'s' * (total != 1)}. Report: {written.report}")
    return 1 if written.failures else 0
