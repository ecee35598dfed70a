"""From a folder to a data set."""

import functools
import os
from pathlib import Path

import numpy as np
import PIL.Image

from sceneparse_jax.data import benchmarks
from sceneparse_jax.data.classes import read_classes
from sceneparse_jax.data.dataset import Classes, Dataset, Example, Image, Mask
from sceneparse_jax.data.images import read_image
from sceneparse_jax.data.lists import with_lists
from sceneparse_jax.data.splits import with_fold
from sceneparse_jax.errors import InputError


def read_mask(path: str | os.PathLike, classes: Classes) -> Mask:
    """Reads a mask in the ids or colours of `classes`."""
    if Path(path).suffix == ".txt":
        return benchmarks.read_regions(Path(path))
    raw = np.asarray(PIL.Image.open(path)).astype(np.int32)
    keys = list(classes.ids)
    if raw.ndim == 3:
        raw = raw[..., 0] << 16 | raw[..., 1] << 8 | raw[..., 2]
        keys = [r << 16 | g << 8 | b for r, g, b in classes.colors]
    mask = np.full(raw.shape, -1, np.int16)
    for index, key in enumerate(keys):
        mask[raw == key] = index
    return mask


def _read(image: Path, mask: Path, classes: Classes) -> tuple[Image, Mask]:
    return read_image(image), read_mask(mask, classes)


def load_dataset(
    path: str | os.PathLike,
    *,
    splits: str | os.PathLike | None = None,
    fold: int | None = None,
    images: str | os.PathLike | None = None,
    masks: str | os.PathLike | None = None,
    classes: str | os.PathLike | None = None,
    unknown: int | str | None = None,
    unlabelled: str = "background",
    group_by_folder: bool = False,
) -> Dataset:
    """Reads a folder of labelled images.

    Args:
        splits: a folder of lists of names.
        fold: the fold to test on.
        images, masks: their folders, inside `path`.
        classes: a class table.
        unknown: the mask id ("255"), colour ("0,0,0") or class name that means unknown, or "none".
        unlabelled: what pixels outside every polygon are: "background" or "unknown".
        group_by_folder: keep each subfolder on one side of folds and validation.
    """
    root = Path(path)
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    if (root / "GroundTruth").is_dir():
        table, folder, pattern = benchmarks.MSRC, "Images", "GroundTruth/{}_GT.bmp"
    elif (root / "labels").is_dir():
        table, folder, pattern = benchmarks.SBD, "images", "labels/{}.regions.txt"
    else:
        table, folder, pattern = read_classes(root / "classes.txt"), "images", "masks/{}.png"
    examples = []
    for image in sorted((root / folder).iterdir()):
        mask = root / pattern.format(image.stem)
        scene = benchmarks.sbd_scene(read_mask(mask, table)) if table is benchmarks.SBD else None
        read = functools.partial(_read, image, mask, table)
        examples.append(Example(image.stem, read, scene=scene, files=(image, mask)))
    data = Dataset(table, tuple(examples))
    if splits is not None:
        return with_lists(data, Path(splits), fold)
    return data if fold is None else with_fold(data, fold)
