"""What the verbs print."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

if TYPE_CHECKING:
    from sceneparse_jax.pipeline.outputs import Written

_COLUMNS = {  # the first that fits
    "scene accuracy": "Scene accuracy",
    "class accuracy": "Class accuracy",
    "pixel accuracy": "Pixel accuracy",
    "accuracy": "Pixel accuracy",
    "mean iou": "Mean IoU",
    "coverage": "Tree coverage",
}


def print_devices() -> None:
    from sceneparse_jax.optim.devices import describe_devices

    print(f"Devices: {describe_devices()}")


def print_validation(figures: Mapping[str, Any]) -> None:
    """The accuracy figures in a model's nested dict: a column per measure, and a row per step of training."""
    from sceneparse_jax.report.page import percent

    rows: dict[str, dict[str, str]] = {}

    def visit(path: str, value: Any) -> None:
        if isinstance(value, Mapping):
            for key, inner in value.items():
                visit(f"{path} {key.replace('_', ' ')}", inner)
        elif measure := next((name for name in _COLUMNS if name in path), None):
            step = " ".join(path.replace(measure, "").split())
            rows.setdefault(step, {"On held-out training images": step})[_COLUMNS[measure]] = percent(value)

    visit("", figures)
    if rows:
        print(tabulate(rows.values(), "keys"))


def print_rules(total: int, learned: int) -> None:
    if total:
        print(f"Rules that always hold: {total - learned} given, {learned} learned from the masks.")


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
