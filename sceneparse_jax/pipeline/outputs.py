"""The files that `predict` and `refine` write."""

import csv
import hashlib
import io
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from sceneparse_jax import files
from sceneparse_jax.data.dataset import Classes
from sceneparse_jax.errors import InputError
from sceneparse_jax.report import pictures
from sceneparse_jax.report.results import Parse

LABELS, OVERLAY, DETAILS, ARRAYS = ".png", ".overlay.jpg", ".json", ".npz"


class Written(NamedTuple):
    count: int
    failures: dict[str, str]  # an image's name → why it has no outputs
    report: Path


def label_images(
    images: Mapping[str, Path],
    label: Callable[[str, Path], Parse],
    out: Path,
    *,
    arrays: bool = False,
    title: str = "Predictions",
    other_inputs: Iterable[Path] = (),
) -> Written:
    """Calls `label(name, path)` on all cores and writes every result. An `InputError` fails that image alone."""
    from sceneparse_jax.pipeline.parallel import thread_map

    _refuse_to_overwrite(images, out, arrays, other_inputs)
    failures: dict[str, str] = {}

    def process(name: str) -> tuple[str, Classes, np.ndarray] | None:
        try:
            parse = label(name, images[name])
        except InputError as error:
            failures[name] = str(error)
            return None
        write_parse(parse, out, name, arrays=arrays, source=_fingerprint(images[name], out))
        areas = np.bincount(parse.regions.ravel(), minlength=len(parse.scores))
        return name, parse.classes, np.bincount(parse.region_labels, areas, len(parse.classes)) / areas.sum()

    done = [row for row in thread_map(process, list(images), "Labelling") if row]
    if done:
        _write_cover(out / "cover.csv", done[0][1], {name: cover for name, _, cover in done})
    return Written(len(done), failures, out / "report.html")


def write_parse(parse: Parse, out: Path, name: str, *, arrays: bool = False, source: str = "") -> None:
    """Writes the labels first: their `source` is what marks all of this name's files as ours to replace."""
    tags = PngInfo()
    tags.add_text("Source", source)
    with files.replacing(out / (name + LABELS)) as file:
        _label_image(parse).save(file, "PNG", pnginfo=tags, compress_level=3)
    picture = pictures.overlay(parse.image, parse.region_labels.astype(np.int16)[parse.regions], parse.classes)
    files.write_bytes(out / (name + OVERLAY), pictures.encode(picture))
    files.write_json(out / (name + DETAILS), _details(parse))
    if arrays:
        with files.replacing(out / (name + ARRAYS)) as file:
            np.savez_compressed(file, labels=parse.labels, regions=parse.regions, scores=parse.scores)


def _label_image(parse: Parse) -> PIL.Image.Image:
    ids = np.array(parse.classes.ids)
    if ids.max() > 255:
        return PIL.Image.fromarray(ids.astype(np.uint16)[parse.region_labels][parse.regions])
    palette = np.zeros((256, 3), np.uint8)
    palette[ids] = parse.classes.colors
    image = PIL.Image.fromarray(ids.astype(np.uint8)[parse.region_labels][parse.regions])
    image.putpalette(palette.tobytes())
    return image


def _details(parse: Parse) -> dict[str, Any]:
    details = {
        "classes": parse.classes.names,
        "scene": parse.scene,
        "regions": [parse.classes.names[label] for label in parse.region_labels],
        "changes": [change._asdict() | {"region": int(change.region)} for change in parse.changes],
    }
    if parse.tree is None:
        return details
    merges = [
        {
            "children": [int(child) for child in merge.children],
            "score": round(float(merge.score), 5),
            "probabilities": np.round(merge.probabilities.astype(float), 5).tolist(),
        }
        for merge in parse.tree
    ]
    return details | {"tree": merges}


def _write_cover(path: Path, classes: Classes, covers: Mapping[str, np.ndarray]) -> None:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["image", *map(_as_text, classes.names)])
    writer.writerows([_as_text(name), *(f"{share:.6f}" for share in cover)] for name, cover in covers.items())
    text = table.getvalue()
    files.write_bytes(path, text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))  # Excel needs the mark


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _fingerprint(image: Path, out: Path) -> str:
    """Tells one input file from another, without giving its path away to whoever gets the labels."""
    return "sceneparse " + hashlib.sha256(os.fsencode(os.path.relpath(image.resolve(), out.resolve()))).hexdigest()[:16]


def _recorded_source(labels: Path) -> str | None:
    try:
        with PIL.Image.open(labels) as image:
            return image.info.get("Source")
    except OSError:
        return None


def _refuse_to_overwrite(images: Mapping[str, Path], out: Path, arrays: bool, other_inputs: Iterable[Path]) -> None:
    """Only an earlier output for the same image may be replaced: never an input, a true mask or an annotation."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. --out names a folder.")
    inputs = {path.resolve() for path in (*images.values(), *other_inputs)}
    suffixes = (LABELS, OVERLAY, DETAILS, ARRAYS) if arrays else (LABELS, OVERLAY, DETAILS)
    for name, image in images.items():
        for target in (path for suffix in suffixes if (path := out / (name + suffix)).exists()):
            if target.resolve() in inputs:
                raise InputError(f"{target} is an input, and an output would overwrite it. Choose another --out.")
            if _recorded_source(out / (name + LABELS)) != _fingerprint(image, out):
                raise InputError(f"{target} exists and was not made from {image}. Move it or choose another --out.")
