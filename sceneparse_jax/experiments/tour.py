"""The demo's picture: a thin object, a rule and a click, each beside the labels without it."""

import dataclasses

import numpy as np

from sceneparse_jax.data import Dataset, Rgb, evaluation_split
from sceneparse_jax.experiments.clicks import next_click
from sceneparse_jax.models import Model
from sceneparse_jax.pipeline.parse import parse
from sceneparse_jax.report.pictures import contact_sheet
from sceneparse_jax.rules import broken

_ZOOM = 2  # the scenes are smaller than a tile of the sheet


def tour(model: Model, data: Dataset) -> tuple[list[str], Rgb]:
    """Returns a line of text for each of the three, and the picture. The data is generated scenes with wires."""
    image, truth = evaluation_split(data).examples[0].read()
    labels, wire = parse(model, image).mask, truth == model.classes.names.index("wire")
    lines = [f"A thin object: {(labels == truth)[wire].mean():.0%} of a wire is found, although it is one pixel thick."]
    tiles = [("A wire: the truth", image, truth), ("and as it was found", image, labels)]

    upside_down = image[::-1]
    free, ruled = (parse(each, upside_down).mask for each in (dataclasses.replace(model, rules=()), model))
    before, after = (len(broken(mask, model.rules, model.classes.names)) for mask in (free, ruled))
    lines.append(f"A rule: upside down, the scores break {before} of the model's rules, and its labels break {after}.")
    tiles += [("Upside down, with no rule", upside_down, free), ("and under the rules", upside_down, ruled)]

    dusk = (image * (0.9, 0.6, 0.5)).astype(image.dtype)
    result = parse(model, dusk)
    if click := next_click(result.mask, truth):
        clicked = result.click(*click[:2], model.classes.names[click[2]])
        before, after = (int((each.mask != truth).sum()) for each in (result, clicked))
        lines.append(f"A click: in a light that the model never saw, one takes {before:,} wrong pixels to {after:,}.")
        tiles += [("At dusk", dusk, result.mask), ("and after one click", dusk, clicked.mask)]
    enlarged = [(name, _enlarged(picture), _enlarged(mask)) for name, picture, mask in tiles]
    return lines, contact_sheet(enlarged, model.classes, columns=2)


def _enlarged(array: np.ndarray) -> np.ndarray:
    return array.repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1)
