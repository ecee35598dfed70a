"""Which annotation belongs to which image."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from sceneparse_jax.data.findings import Findings, some
from sceneparse_jax.data.folders import Role, fold_case, meaning, shared, split_of
from sceneparse_jax.data.images import IMAGE_SUFFIXES

_REGIONS = ".regions.txt"
_MASK_WORD = r"masks?|labels?|gt|seg|segmentation|annotation|anno?t?|regions"
_MASK_NAME = re.compile(rf"^(?:{_MASK_WORD})[-_. ]|[-_. ](?:{_MASK_WORD}|l|m)$", re.IGNORECASE)
_AFFIXES = re.compile(
    rf"^(?:{_MASK_WORD}|image|img)(?:[-_. ]|(?=\d))"
    rf"|(?:[-_. ](?:{_MASK_WORD}|l|m|p|lab|class|colou?r|image|img|sat|rgb))+$"
)


class Placed(NamedTuple):
    """A file, with the folders that lead to it from the top of the data set."""

    path: Path
    folders: tuple[str, ...]
    split: str | None

    @property
    def name(self) -> str:
        """The same for images/site/a.jpg, site/images/a.jpg and train/site/a.jpg."""
        return "/".join([*(folder for folder in self.folders if meaning(folder) == (None, None)), self.path.stem])


class Pair(NamedTuple):
    image: Placed
    annotation: Path


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_mask(path: Path) -> bool:
    return is_image(path) or path.name.lower().endswith((".npy", _REGIONS))


def place(paths: Sequence[Path], top: Path, unwrap: bool = True) -> list[Placed]:
    """`unwrap` leaves out the folders that wrap all the files, as an unpacked archive's does."""
    depth = len(top.parts)
    folders = [path.parts[depth:-1] for path in paths]
    wrappers = shared(folders) if unwrap else 0
    if len({parts[wrappers:][:1] for parts in folders}) == 1 and folders and wrappers:
        wrappers -= meaning(folders[0][wrappers - 1])[0] is not None  # all in one folder, whose name still tells
    return [Placed(path, parts[wrappers:], split_of(parts)) for path, parts in zip(paths, folders, strict=True)]


def sort_by_folder(files: Sequence[Placed], findings: Findings) -> tuple[list[Placed], list[Placed]]:
    """The images and the masks. Once a folder is named as one of images, those with other names hold neither."""
    role = functools.cache(_role)
    masks = [file for file in files if role(file.folders) == "mask"]
    rest = [file for file in files if role(file.folders) != "mask"]
    named = {file.split for file in rest if role(file.folders) == "image"}
    if not named and masks and all(file.split for file in masks):
        named = {None}
    # Here "train" beside "trainannot" holds images, and "train/overlays" beside "train/images" does not.
    kept = [role(file.folders) == "image" or not (file.split in named if file.split else named) for file in rest]
    if others := sorted({str(file.path.parent) for file, keep in zip(rest, kept, strict=True) if not keep}):
        findings.notes.append(f"not read, as neither images nor masks: {some(others)}")
    images = [file for file, keep in zip(rest, kept, strict=True) if keep]
    # With the other folders gone, more may turn out to be mere wrappers.
    leads = [list(itertools.takewhile(lambda name: not meaning(name)[0], file.folders)) for file in images + masks]
    wrappers = shared(leads)
    # So is the one folder of images, whatever its name, unless the masks' paths repeat it.
    own = shared(leads[: len(images)])
    if not (masks and own > wrappers) or any(leads[0][own - 1] in file.folders for file in masks):
        own = wrappers
    return (
        [file._replace(folders=file.folders[own:]) for file in images],
        [file._replace(folders=file.folders[wrappers:]) for file in masks],
    )


def sort_by_name(files: Sequence[Placed]) -> tuple[list[Placed], list[Placed]]:
    """The images and masks of one folder: a.jpg beside a_mask.png, or else beside a.png."""
    marked = [not is_image(file.path) or bool(_MASK_NAME.search(file.path.stem)) for file in files]
    if not any(marked):
        photos = {file.path.with_suffix("") for file in files if file.path.suffix.lower() in (".jpg", ".jpeg")}
        marked = [file.path.suffix.lower() == ".png" and file.path.with_suffix("") in photos for file in files]
    return (
        [file for file, mask in zip(files, marked, strict=True) if not mask],
        [file for file, mask in zip(files, marked, strict=True) if mask],
    )


def pair_up(images: Sequence[Placed], masks: Sequence[Placed], findings: Findings, sparse: bool) -> list[Pair]:
    """Matches by name, ever more loosely. In a `sparse` layout only some images are expected to have masks."""
    pairs: list[Pair] = []
    masked_splits = {mask.split for mask in masks}
    by_split = bool(masked_splits & {image.split for image in images} - {None})
    looser: tuple[tuple[Callable[[str], str], ...], ...] = (
        (str, str),
        (fold_case, fold_case),
        (fold_case, _unmarked),
        (_bare, _bare),
    )
    for simplify in looser:
        groups: dict[tuple[str | None, str], tuple[list[Placed], list[Placed]]] = {}
        for side, files in enumerate((images, masks)):
            for file in files:
                key = file.split if by_split else None, simplify[side](file.name)
                groups.setdefault(key, ([], []))[side].append(file)
        images, masks = [], []
        for same_images, same_masks in groups.values():
            if len(same_images) == len(same_masks) == 1:
                image, mask = same_images[0], same_masks[0]
                pairs.append(Pair(image._replace(split=image.split or mask.split), mask.path))
            elif same_images and same_masks:
                names = some([file.path for file in (*same_images, *same_masks)], 4)
                findings.problems.append(f"{names} do not make one pair: remove some, or pass --images and --masks")
            else:
                images += same_images
                masks += same_masks

    # A test split is often handed out without its masks.
    excused = [image.path for image in images if sparse or (image.split == "test" and "test" not in masked_splits)]
    if excused:
        (findings.notes if sparse else findings.warnings).append(f"left out for having no mask: {some(excused)}")
    for path in sorted({image.path for image in images} - set(excused)):
        findings.problems.append(f"{path} has no mask: add one of the same name, or remove the image")
    if masks:
        findings.warnings.append(f"left out for having no image: {some([mask.path for mask in masks])}")
    return pairs


def _role(folders: tuple[str, ...]) -> Role | None:
    roles = {meaning(folder)[0] for folder in folders}
    return "mask" if "mask" in roles else "image" if "image" in roles else None


def _unmarked(name: str) -> str:
    """Without one mark of a mask, so that a_L_mask finds a_L and not a."""
    folder, _, stem = fold_case(name).rpartition("/")
    return (folder and folder + "/") + _MASK_NAME.sub("", stem, count=1)


def _bare(name: str) -> str:
    folder, _, stem = fold_case(name).rpartition("/")
    return f"{folder}/{_AFFIXES.sub('', stem)}"
