"""What the verbs print."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

if TYPE_CHECKING:
    from sceneparse_jax.pipeline.beam import BeamModel
    from sceneparse_jax.pipeline.model import Model
    from sceneparse_jax.pipeline.outputs import Written

_NETWORK_STEPS = {
    "start": "The network at its start",
    "before_swarm": "Before the swarm",
    "after_swarm": "After the swarm",
    "closed_form": "With a closed-form label layer",
}


def print_devices() -> None:
    from sceneparse_jax.optim.devices import describe_devices

    print(f"Devices: {describe_devices()}")


def print_validation(figures: Mapping[str, Any]) -> None:
    """A row for each step of training."""
    from sceneparse_jax.report.page import percent

    network, search = figures.get("network", {}), figures.get("search", {}).get("after")
    rows = {
        label: [network[f"{measure}_{step}"] for measure in ("accuracy", "mean_iou", "coverage")]
        for step, label in _NETWORK_STEPS.items()
        if f"accuracy_{step}" in network
    }
    if search:
        rows["After the search"] = [search["pixel_accuracy"], search["mean_iou"], None]
    if rows:
        columns = "On held-out training images", "Pixel accuracy", "Mean IoU", "Tree coverage"
        print(tabulate([[label, *map(percent, shares)] for label, shares in rows.items()], columns))


def print_rules(model: "Model | BeamModel") -> None:
    if found := model.figures.get("search", {}).get("candidate_rules"):
        print(f"Rules learned from the masks: {found}, of which {len(model.evidence)} helped on held-out images.")
    if model.rules:
        print(f"Rules that always hold: {len(model.rules) - len(model.evidence)} given, {len(model.evidence)} learned.")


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
