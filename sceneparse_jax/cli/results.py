"""What the verbs print."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

if TYPE_CHECKING:
    from sceneparse_jax.models.crf_model import BeamModel
    from sceneparse_jax.models.model import Model
    from sceneparse_jax.predictions.outputs import Written


def print_devices() -> None:
    from sceneparse_jax.runtime.devices import describe_devices

    print(f"Devices: {describe_devices()}")


def print_validation(model: "Model | BeamModel") -> None:
    """A row for each step of training that ran."""
    from sceneparse_jax.report.page import percent

    if not model.figures:
        return
    config, network, search = model.config, model.figures["network"], model.figures["search"].get("after")
    steps = [
        ("Before the network is trained", "start", True),
        ("After gradients", "before_swarm", config.gradient.method != "none"),
        ("After the swarm", "after_swarm", config.pso.iterations),
        ("After the closed form", "closed_form", config.rnn.closed_form),
    ]
    rows = [
        [label, *(percent(network[f"{measure}_{step}"]) for measure in ("accuracy", "mean_iou", "coverage"))]
        for label, step, ran in steps
        if ran
    ]
    if search:
        rows.append(["After the search", percent(search["pixel_accuracy"]), percent(search["true_class_iou"]), ""])
    print(tabulate(rows, ["On held-out training images", "Pixel accuracy", "Mean IoU", "Tree coverage"]))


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
    if table.note:
        print(
            table.note,
            "To hold images out, give train and evaluate the same --fold or --splits." * (figures["split"] == "all"),
        )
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
