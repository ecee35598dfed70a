"""Tables and a plot of all the comparisons in a folder, laid out as RECIPE/IMAGES/[FOLD/]comparison.json."""

import collections
import json
from pathlib import Path
from typing import Any

import numpy as np

from sceneparse_jax.report.page import Plots, Section, Table, write_page
from sceneparse_jax.report.plots import line_plot
from sceneparse_jax.report.tables import Row, results_table

RESULT = "comparison.json"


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
        rows = [Row([name, str(len(figures))], figures) for name, figures in contenders.items()]
        note = "Each figure is the mean over the runs, ± their deviation."
        tables.append(
            results_table(f"{recipe}, {images} training images", ["Contender", "Runs"], rows, note, decimals=2)
        )
        for name, label in (("full", recipe), ("peer", "peer"), ("U-Net", "U-Net")):
            if name in contenders:
                curves[label].append((images, 100 * np.mean([run["pixel_accuracy"] for run in contenders[name]])))

    plot = line_plot("Pixel accuracy, %", "training images", {name: sorted(line) for name, line in curves.items()})
    sections: list[Section] = [Plots("Accuracy against the number of images", {"Pixel accuracy": plot}), *tables]
    write_page(out / "comparison.html", "Comparison", "Scored on test images", sections)
    return tables
