"""COCO's JSON files, with polygons and run-length masks. Later annotations lie on top."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pycocotools.mask

from sceneparse_jax.data.images import check_size
from sceneparse_jax.data.masks import UNLABELLED, Raw
from sceneparse_jax.data.text import as_name, expecting

_FORM = "COCO JSON"


class Record(NamedTuple):
    """One image of a COCO file."""

    file_name: str
    height: int | None
    width: int | None
    shapes: list[tuple[str, Any]]  # class name, segmentation


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()


def parse(path: Path, document: Any) -> tuple[dict[int, str], list[Record]]:
    """The class names by id, and the images."""
    with expecting(path, _FORM):
        names = {int(category["id"]): as_name(category["name"]) for category in document["categories"]}
        records = {
            str(image["id"]): Record(str(image["file_name"]), image.get("height"), image.get("width"), [])
            for image in document["images"]
        }
        if len(records) < len(document["images"]) or len(names) < len(document["categories"]):
            raise ValueError("two images or two categories have one id")
        for annotation in document["annotations"]:
            which = f"annotation {annotation.get('id')}"
            if not annotation.get("segmentation"):
                raise ValueError(f"{which} has no segmentation; export polygons or masks, not boxes")
            image, category = str(annotation["image_id"]), int(annotation["category_id"])
            if image not in records or category not in names:
                raise ValueError(f"{which} is of image {image} and category {category}, and one is not listed")
            records[image].shapes.append((names[category], annotation["segmentation"]))
    return names, list(records.values())


def draw(path: Path, record: Record, ids: Mapping[str, int], size: tuple[int, int]) -> Raw:
    """`size` is the image's (height, width), for files that do not state it."""
    with expecting(path, f"{_FORM}, at {record.file_name}"):
        height, width = int(record.height or size[0]), int(record.width or size[1])
        check_size(height, width, f"{record.file_name} in {path}")
        columns = np.full(height * width, UNLABELLED, np.int32)  # COCO counts down each column in turn
        for name, segmentation in record.shapes:
            for counts in _run_lengths(segmentation, height, width):
                if sum(counts) != height * width or min(counts) < 0:
                    raise ValueError(f"a mask of {name!r} does not have {width} x {height} pixels")
                columns[np.repeat(np.arange(len(counts)) % 2 == 1, counts)] = ids[name]
    return Raw("ids", np.ascontiguousarray(columns.reshape(width, height).T))


def _run_lengths(segmentation: Any, height: int, width: int) -> list[list[int]]:
    """Runs of outside and inside, for each part of a shape."""
    if isinstance(segmentation, dict):
        if list(segmentation["size"]) != [height, width]:
            raise ValueError(f"a mask's size is {segmentation['size']}, not [{height}, {width}]")
        counts = segmentation["counts"]
        return [_unpack(counts.encode()) if isinstance(counts, str) else [int(count) for count in counts]]
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [np.array(part, float).reshape(-1, 2) for part in parts]
    if not all((np.abs(polygon) <= 4 * max(height, width, 256)).all() for polygon in polygons):
        raise ValueError("a polygon has a point far outside the image")
    flat = [polygon.ravel().tolist() for polygon in polygons if len(polygon) >= 3]  # fewer points enclose nothing
    return [_unpack(rle["counts"]) for rle in pycocotools.mask.frPyObjects(flat, height, width)] if flat else []


def _unpack(text: bytes) -> list[int]:
    """Expands compressed runs. pycocotools does it in C, and fills what a short string leaves with stray memory.

    A number is 5 bits a letter, lowest first and signed; from the fourth on, it is added to the one two before.
    """
    counts: list[int] = []
    number = shift = 0
    for letter in text:
        bits = letter - ord("0")
        number |= (bits & 31) << shift
        shift += 5
        if not bits & 32 or shift > 64:
            number -= (bits >> 4 & 1) << shift
            counts.append(number + (counts[-2] if len(counts) > 2 else 0))
            number = shift = 0
    return counts
