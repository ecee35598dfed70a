"""labelme's JSON files, drawn as its own converter draws them: in order, later shapes on top."""

import base64
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw

from sceneparse_jax.data.images import check_size, open_picture
from sceneparse_jax.data.masks import UNLABELLED, Raw
from sceneparse_jax.data.text import as_name, expecting, read_json

_FORM = "labelme JSON"
_LINE_WIDTH, _POINT_RADIUS = 10, 5  # labelme's, in pixels
_FURTHEST = 1e6  # coordinate; drawing takes time in proportion


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def labels(path: Path, document: Any) -> set[str]:
    with expecting(path, _FORM):
        return {_label(shape) for shape in document["shapes"]}


def embedded_image(path: Path) -> bytes:
    with expecting(path, _FORM):
        return base64.b64decode(read_json(path)["imageData"])


def draw(path: Path, ids: Mapping[str, int], size: tuple[int, int]) -> Raw:
    """`size` is the image's (height, width), for files too old to state it."""
    document = read_json(path)
    with expecting(path, _FORM):
        height, width = int(document.get("imageHeight") or size[0]), int(document.get("imageWidth") or size[1])
        check_size(height, width, path)
        canvas = PIL.Image.new("I", (width, height), UNLABELLED)
        for shape in document["shapes"]:
            _draw_shape(canvas, shape, ids[_label(shape)], path)
    return Raw("ids", np.asarray(canvas))


def _label(shape: Mapping[str, Any]) -> str:
    return as_name(shape["label"])


def _draw_shape(canvas: PIL.Image.Image, shape: Mapping[str, Any], value: int, path: Path) -> None:
    pen = PIL.ImageDraw.Draw(canvas)
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not points or not all(abs(coordinate) < _FURTHEST for point in points for coordinate in point):
        raise ValueError(f"a shape of {_label(shape)!r} has no points, or one far outside the image")
    xs, ys = zip(*points, strict=True)
    match shape.get("shape_type") or "polygon":
        case "polygon" | "rotation" | "oriented_rectangle":
            pen.polygon(points * 2 if len(points) == 1 else points, value, value)
        case "rectangle":
            pen.rectangle((min(xs), min(ys), max(xs), max(ys)), value, value)
        case "circle":
            pen.ellipse(_around(points[0], math.dist(points[0], points[1])), value, value)
        case "line" | "linestrip":
            pen.line(points, value, _LINE_WIDTH)
        case "point" | "points":
            for point in points:
                pen.ellipse(_around(point, _POINT_RADIUS), value, value)
        case "mask":
            with open_picture(path, base64.b64decode(shape["mask"])) as picture:
                covered = PIL.Image.fromarray(np.asarray(picture.convert("L")) > 0)
            canvas.paste(value, (int(min(xs)), int(min(ys))), covered)
        case other:
            raise ValueError(f"the shape type {other!r} is not known")


def _around(centre: Sequence[float], radius: float) -> tuple[float, float, float, float]:
    return centre[0] - radius, centre[1] - radius, centre[0] + radius, centre[1] + radius
