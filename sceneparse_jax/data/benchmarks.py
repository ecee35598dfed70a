"""Published data sets, whose classes are fixed by their authors and not stated in their folders."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sceneparse_jax.data.classes import Entry, Table, as_table

_SBD = {
    "sky": (135, 190, 235), "tree": (30, 110, 60), "road": (125, 120, 130), "grass": (130, 195, 80),
    "water": (35, 90, 180), "building": (200, 100, 75), "mountain": (140, 105, 60), "foreground": (245, 180, 40),
}  # fmt: skip

_MSRC = {
    "building": (128, 0, 0), "grass": (0, 128, 0), "tree": (128, 128, 0), "cow": (0, 0, 128),
    "sheep": (0, 128, 128), "sky": (128, 128, 128), "aeroplane": (192, 0, 0), "water": (64, 128, 0),
    "face": (192, 128, 0), "car": (64, 0, 128), "bicycle": (192, 0, 128), "flower": (64, 128, 128),
    "sign": (192, 128, 128), "bird": (0, 64, 0), "book": (128, 64, 0), "chair": (0, 192, 0),
    "road": (128, 64, 128), "cat": (0, 192, 128), "dog": (128, 192, 128), "body": (64, 64, 0), "boat": (192, 64, 0),
}  # fmt: skip
_MSRC_VOID = ((0, 0, 0), (128, 0, 128), (64, 0, 0))  # by custom, horse and mountain count as void too

_VOC = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip


def recognise(masks: Sequence[Path], voc: bool) -> tuple[str, Table | None]:
    """The layout's name and, where the masks' names are those of a published data set, its classes."""

    def all_named(pattern: str) -> bool:
        return all(re.fullmatch(pattern, mask.name, re.IGNORECASE) for mask in masks)

    if all_named(r".*\.regions\.txt"):
        entries = tuple(map(Entry, _SBD, range(len(_SBD)), _SBD.values()))
        return "Stanford Background", Table("Stanford Background's class list", entries, numbered=True)
    if all_named(r"\d+_\d+_s_GT\.bmp"):
        entries = tuple(map(Entry, _MSRC, range(len(_MSRC)), _MSRC.values()))
        void = tuple(Entry("void", -1, color) for color in _MSRC_VOID)
        return "MSRC", Table("MSRC's class list", entries + void, numbered=True)
    if voc and all_named(r"(20\d\d_)\d{6}\.png"):
        return "Pascal VOC", as_table(_VOC)._replace(source="Pascal VOC's class list", numbered=True)
    return "Pascal VOC or CVAT" if voc else "images and masks", None


def named_by(classes: Sequence[str]) -> str | None:
    """The published data set that has exactly these classes, if there is one."""
    known = {"Stanford Background": _SBD, "MSRC": _MSRC, "Pascal VOC": _VOC}
    return next((name for name, own in known.items() if set(own) == set(classes)), None)


def sbd_scene(area: Mapping[str, float]) -> str | None:
    """The kind of scene, from the pixels of each class, if the classes are Stanford Background's.

    It is sea side if a twentieth of the known pixels are water; else city if buildings and road outweigh trees,
    grass and mountains; else countryside.
    """
    if area.keys() != _SBD.keys():
        return None
    if area["water"] > 0 and area["water"] >= 0.05 * sum(area.values()):
        return "sea side"
    built, wild = area["building"] + area["road"], area["tree"] + area["grass"] + area["mountain"]
    return "city" if built > wild else "countryside"
