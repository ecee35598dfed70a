"""What the verbs print."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

if TYPE_CHECKING:
    from sceneparse_jax.pipeline.outputs import Written


def print_devices() -> None:
    from sceneparse_jax.optim.devices import describe_devices

    print(f"Devices: {describe_devices()}")


def print_figures(figures: Mapping[str, Any]) -> None:
    """The numbers in a nested dict, one a line."""

    def lines(prefix: str, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        for key, value in values.items():
            name = f"{prefix} {key.replace('_', ' ')}"
            if isinstance(value, Mapping):
                yield from lines(name, value)
            elif isinstance(value, int | float):
                yield name, f"{value:.4g}"

    print(tabulate(lines(" ", figures), tablefmt="plain", disable_numparse=True, preserve_whitespace=True))


def print_evaluation(figures: Mapping[str, Any], report: Path) -> None:
    from sceneparse_jax.report.page import percent
    from sceneparse_jax.report.reports import EXTRAS, stage_table

    source = {"test": "the test split", "val": "the validation split", "all": "the whole data set"}[figures["split"]]
    print(f"Scored on {source}: {figures['images']:,} image{'s' * (figures['images'] != 1)}.")
    table = stage_table(figures)
    print(tabulate([[getattr(cell, "text", cell) for cell in row] for row in table.rows], table.columns))
    for key, label in EXTRAS.items():
        if figures[key] is not None:
            print(f"{label}: {percent(figures[key])}")
    print(f"Report: {report}")


def print_written(written: "Written") -> int:
    """Lists the images that failed, and returns the exit status."""
    for reason in written.failures.values():
        print(f"Skipped: {reason}", file=sys.stderr)
    if written.labelled:
        total = written.labelled + len(written.failures)
        print(f"Labelled {written.labelled} of {total} image{'s' * (total != 1)}. Report: {written.report}")
    return 1 if written.failures else 0
