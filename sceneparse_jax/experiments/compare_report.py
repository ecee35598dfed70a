"""Tables and a plot of all the comparisons in a folder, laid out as RECIPE/IMAGES/[FOLD/]comparison.json."""

import collections
import json
from pathlib import Path
from typing import Any

import numpy as np

from sceneparse_jax.report.page import Plots, Section, Table, write_page
from sceneparse_jax.report.plots import line_plot

RESULT = "comparison.json"
SHARES = ("pixel_accuracy", "pixel_accuracy_without_repeats", "mean_iou", "class_accuracy", "tree_coverage")
COUNTS = ("images_breaking_rules", "images_breaking_candidate_rules")


def write_comparison(out: Path) -> list[Table]:
    """Writes comparison.html, and returns its tables."""
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = collections.defaultdict(list)
    for path in sorted(out.glob(f"*/*/**/{RESULT}")):
        groups[path.relative_to(out).parts[:2]].append(json.loads(path.read_text(encoding="utf-8")))

    tables, curves = [], collections.defaultdict(list)
    for (recipe, _), runs in groups.items():
        images = runs[0]["training_images"]
        contenders = collections.defaultdict(list)
        for run in runs:
            for name, figures in run["contenders"].items():
                contenders[name].append(figures)
        columns = ["Contender", "Runs", *(key.replace("_", " ").capitalize() for key in SHARES + COUNTS)]
        rows = [_row(name, figures) for name, figures in contenders.items()]
        tables.append(Table(f"{recipe}, {images} training images", columns, rows, "In %: mean ± deviation over runs."))
        for name, label in (("full", recipe), ("peer", "peer")):
            if name in contenders:
                curves[label].append((images, 100 * np.mean([run["pixel_accuracy"] for run in contenders[name]])))

    plot = line_plot("Pixel accuracy, %", "training images", {name: sorted(line) for name, line in curves.items()})
    sections: list[Section] = [Plots("Accuracy against the number of images", {"Pixel accuracy": plot}), *tables]
    write_page(out / "comparison.html", "Comparison", "Scored on test images", sections)
    return tables


def _row(name: str, runs: list[dict[str, float]]) -> list[str]:
    def share(key: str) -> str:
        values = [100 * run[key] for run in runs]
        return f"{np.mean(values):.2f}" + (f" ± {np.std(values, ddof=1):.2f}" if len(values) > 1 else "")

    shares = [share(key) if key in runs[0] else "" for key in SHARES]
    counts = [str(sum(run[key] for run in runs)) if key in runs[0] else "" for key in COUNTS]
    return [name, str(len(runs)), *shares, *counts]
