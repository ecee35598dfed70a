"""The files that `predict` and `refine` write."""

import csv
import hashlib
import io
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from sceneparse_jax.data import UNKNOWN, Classes, Mask, read_mask
from sceneparse_jax.data.folders import fold_case
from sceneparse_jax.data.images import open_picture
from sceneparse_jax.errors import InputError
from sceneparse_jax.report import pictures
from sceneparse_jax.report.gallery import Card, worst
from sceneparse_jax.report.reports import Labelled, write_predictions
from sceneparse_jax.results import Parse
from sceneparse_jax.runtime import files
from sceneparse_jax.runtime.parallel import thread_map

LABELS, OVERLAY, DETAILS, ARRAYS = ".png", ".overlay.jpg", ".json", ".npz"


class Written(NamedTuple):
    labelled: int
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
    _refuse_to_overwrite(images, out, arrays, other_inputs)

    def process(name: str) -> tuple[Labelled, Classes, Card] | InputError:
        try:
            parse = label(name, images[name])
        except InputError as error:
            return error
        write_parse(parse, out, name, arrays=arrays, source=_fingerprint(images[name], out))
        confidence = float(parse.confidence @ parse.areas / max(parse.areas.sum(), 1))
        by_rules = sum(change.rule is not None for change in parse.changes)
        summary = Labelled(name, name + OVERLAY, parse.cover, confidence, by_rules, parse.scene)
        return summary, parse.classes, parse.card(name, confidence)

    failures: dict[str, str] = {}
    done: list[Labelled] = []
    cards: list[Card] = []
    for name, result in zip(images, thread_map(process, images, "Labelling"), strict=True):
        if isinstance(result, InputError):
            failures[name] = str(result) if images[name].name in str(result) else f"{images[name]}: {result}"
        else:
            summary, classes, card = result
            done.append(summary)
            cards = worst([*cards, card])
    if done:
        _write_cover(out / "cover.csv", classes, done)
        write_predictions(out / "report.html", title, done, classes, cards, failures)
    return Written(len(done), failures, out / "report.html")


def write_parse(parse: Parse, out: Path, name: str, *, arrays: bool = False, source: str = "") -> None:
    """Writes the labels first: their `source` is what marks all of this name's files as ours to replace."""
    tags = PngInfo()
    tags.add_text("Source", source)
    tags.add_text("Classes", json.dumps(dict(zip(parse.classes.names, map(int, parse.classes.ids), strict=True))))
    with files.replacing(out / (name + LABELS)) as file:
        _label_image(parse).save(file, "PNG", pnginfo=tags, compress_level=3)
    picture = pictures.overlay(parse.image, parse.mask, parse.classes)
    files.write_bytes(out / (name + OVERLAY), pictures.encode(picture))
    files.write_json(out / (name + DETAILS), _details(parse))
    if arrays:
        with files.replacing(out / (name + ARRAYS)) as file:
            np.savez_compressed(file, labels=parse.labels, regions=parse.regions, scores=parse.scores)


def read_labels(path: Path, classes: Classes) -> Mask:
    """Reads any tool's mask. Ours name their classes, so they are matched by name, whatever their ids."""
    if path.suffix == LABELS:
        with open_picture(path) as picture:
            ids = json.loads(picture.info.get("Classes", "{}"))
            ids = {fold_case(name): value for name, value in ids.items()} | ids
            found = {place: ids.get(name, ids.get(fold_case(name))) for place, name in enumerate(classes.names)}
            if places := {value: place for place, value in found.items() if value is not None}:
                lookup = np.full(1 << 16, UNKNOWN, np.int16)
                lookup[list(places)] = list(places.values())
                return lookup[np.asarray(picture)]
    return read_mask(path, classes)


def _label_image(parse: Parse) -> PIL.Image.Image:
    """A pixel with no data gets the largest value of the type, which then must be no class's id."""
    ids = np.array(parse.classes.ids)
    if ids.max() > 255 - (parse.no_data is not None):
        return PIL.Image.fromarray(parse.paint(ids.astype(np.uint16)[parse.region_labels], 65_535))
    palette = np.zeros((256, 3), np.uint8)
    palette[ids] = parse.classes.colors
    image = PIL.Image.fromarray(parse.paint(ids.astype(np.uint8)[parse.region_labels], 255))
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


def _write_cover(path: Path, classes: Classes, images: Iterable[Labelled]) -> None:
    rows = ([image.name, *(f"{share:.6f}" for share in image.cover)] for image in images)
    write_csv(path, [["image", *classes.names], *rows])


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    table = io.StringIO()
    csv.writer(table).writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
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
        with open_picture(labels) as picture:
            return picture.info.get("Source")
    except InputError:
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
