"""The two published data sets, whose classes are fixed by their authors and not stated in their folders."""

from pathlib import Path

import numpy as np

from sceneparse_jax.data.dataset import Classes, Mask

SBD = Classes(
    names=("sky", "tree", "road", "grass", "water", "building", "mountain", "foreground"),
    ids=tuple(range(8)),
    colors=(
        (135, 190, 235), (30, 110, 60), (125, 120, 130), (130, 195, 80),
        (35, 90, 180), (200, 100, 75), (140, 105, 60), (245, 180, 40),
    ),
)  # fmt: skip

_MSRC_COLORS = {
    "building": (128, 0, 0), "grass": (0, 128, 0), "tree": (128, 128, 0), "cow": (0, 0, 128),
    "sheep": (0, 128, 128), "sky": (128, 128, 128), "aeroplane": (192, 0, 0), "water": (64, 128, 0),
    "face": (192, 128, 0), "car": (64, 0, 128), "bicycle": (192, 0, 128), "flower": (64, 128, 128),
    "sign": (192, 128, 128), "bird": (0, 64, 0), "book": (128, 64, 0), "chair": (0, 192, 0),
    "road": (128, 64, 128), "cat": (0, 192, 128), "dog": (128, 192, 128), "body": (64, 64, 0), "boat": (192, 64, 0),
}  # fmt: skip
MSRC = Classes(tuple(_MSRC_COLORS), tuple(range(len(_MSRC_COLORS))), tuple(_MSRC_COLORS.values()))


def read_regions(path: Path) -> np.ndarray:
    content = path.read_bytes()
    digits = np.frombuffer(content.replace(b"-1", b"/").translate(None, b" \r\n"), np.int8)
    return (digits - ord("0")).astype(np.int16).reshape(-1, len(content.split(b"\n", 1)[0].split()))


def sbd_scene(mask: Mask) -> str:
    """Sea side if a twentieth is water, else city if buildings and road outweigh trees, grass and mountains."""
    area = {name: np.count_nonzero(mask == index) for index, name in enumerate(SBD.names)}
    if area["water"] >= 0.05 * mask.size:
        return "sea side"
    return (
        "city" if area["building"] + area["road"] > area["tree"] + area["grass"] + area["mountain"] else "countryside"
    )
