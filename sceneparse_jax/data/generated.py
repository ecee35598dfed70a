"""Generated outdoor scenes, for the demo and for tests. In all of them, sky is never below grass."""

import functools

import numpy as np
import PIL.Image

from sceneparse_jax.data.dataset import Classes, Dataset, Example, Image, Mask
from sceneparse_jax.data.images import check_size

SKY, GRASS, TREE, WATER, BUILDING, ROAD = range(6)
CLASSES = Classes(
    names=("sky", "grass", "tree", "water", "building", "road"),
    ids=(SKY, GRASS, TREE, WATER, BUILDING, ROAD),
    colors=((135, 190, 235), (130, 195, 80), (30, 110, 60), (35, 90, 180), (200, 100, 75), (125, 120, 130)),
)
WIRE = len(CLASSES)
WITH_WIRES = Classes((*CLASSES.names, "wire"), (*CLASSES.ids, WIRE), (*CLASSES.colors, (255, 0, 160)))
SCENES = ("countryside", "city", "sea side")

# Sky and water, grass and tree, building and road overlap in colour, so that texture and position matter.
_PAINT = np.array([(145, 180, 220), (100, 145, 70), (60, 105, 55), (95, 140, 185), (160, 135, 120), (120, 118, 120)])


def generate_scenes(count: int, seed: int = 0, size: tuple[int, int] = (96, 128), wires: bool = False) -> Dataset:
    """Makes a data set of drawn landscapes, to try things on. Each is drawn when it is read.

    Args:
        count: How many. They take the three kinds of scene in turn.
        seed: The same seed gives the same scenes.
        size: Their height and width.
        wires: Hangs a wire, one pixel thick, across each scene.

    Returns:
        A data set of six classes, or seven with the wires.

    Raises:
        InputError: If the size is over the limit on pixels.

    Example:
        >>> len(sp.generate_scenes(30, seed=0))
        30
    """
    check_size(*size, "a generated scene")
    kinds = [SCENES[index % len(SCENES)] for index in range(count)]
    return Dataset(
        WITH_WIRES if wires else CLASSES,
        tuple(
            Example(f"scene_{index:04d}", functools.partial(_draw, (seed, index), kind, size, wires), scene=kind)
            for index, kind in enumerate(kinds)
        ),
    )


def _draw(seed: tuple[int, int], kind: str, size: tuple[int, int], wires: bool) -> tuple[Image, Mask]:
    rng = np.random.default_rng(seed)
    mask = _lay_out(rng, kind, size)
    image = _paint(rng, mask)
    if wires:
        x, (left, right), sag = _coordinates(size)[1][0], rng.uniform(0.05, 0.3, 2), rng.uniform(0.1, 0.5)
        wire = ((left + (right - left) * x + sag * x * (1 - x)) * size[0]).astype(int), np.arange(size[1])
        image[wire], mask[wire] = image[wire] // 3, WIRE
    return image, mask


def _coordinates(size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """y [H, 1] and x [1, W], in 0-1."""
    return (np.arange(size[0])[:, None] + 0.5) / size[0], (np.arange(size[1])[None] + 0.5) / size[1]


def _noise(rng: np.random.Generator, size: tuple[int, ...], cells: tuple[int, int]) -> np.ndarray:
    """Smooth noise with about `cells` bumps down and across."""
    coarse = PIL.Image.fromarray(rng.standard_normal(cells, np.float32))
    return np.asarray(coarse.resize((size[1], size[0]), PIL.Image.Resampling.BICUBIC))


def _lay_out(rng: np.random.Generator, kind: str, size: tuple[int, int]) -> Mask:
    y, x = _coordinates(size)
    level = rng.uniform(0.38, 0.6)
    hills = 0.04 if kind == "countryside" else 0.004
    ground = y > level + hills * _noise(rng, (1, size[1]), (1, 4))
    mask = np.where(ground, GRASS, SKY).astype(np.int16)
    ragged = _noise(rng, size, (12, 16))

    def blob(row: float, column: float, height: float, width: float) -> np.ndarray:
        return np.hypot((y - row) / height, (x - column) / width) < 1 + 0.1 * ragged

    if kind == "sea side":
        shore = rng.uniform(0.8, 0.92) + rng.uniform(-0.25, 0.25) * (x - 0.5) + 0.008 * ragged
        mask[ground & (y < shore)] = WATER
    elif kind == "city" or rng.random() < 0.4:
        spread = rng.uniform(0.8, 1.6) if kind == "city" else rng.uniform(0.2, 0.4)
        centre = rng.uniform(0.3, 0.7) + rng.uniform(-0.5, 0.5) * (y - level)
        mask[ground & (abs(x - centre) < 0.03 + spread * (y - level))] = ROAD
    else:
        mask[ground & blob(rng.uniform(0.78, 0.9), rng.random(), 0.07, rng.uniform(0.1, 0.22))] = WATER

    for _ in range(rng.integers(3, 6) if kind == "city" else int(rng.random() < 0.3)):
        height = rng.uniform(0.18, 0.4) if kind == "city" else rng.uniform(0.1, 0.16)
        base = level + rng.uniform(0.04, 0.1)
        mask[(abs(x - rng.random()) < rng.uniform(0.07, 0.14)) & (y > level - height) & (y < base)] = BUILDING
    for _ in range(rng.integers(2, 5) if kind == "countryside" else rng.integers(0, 3)):
        radius = rng.uniform(0.08, 0.16)
        column = rng.choice([0.05, 0.95]) if kind == "sea side" else rng.random()
        mask[blob(level - 0.4 * radius, column, 1.2 * radius, 0.8 * radius)] = TREE
    return mask


def _paint(rng: np.random.Generator, mask: Mask) -> Image:
    size = mask.shape
    y, x = _coordinates(size)
    windows = (np.sin(x * rng.uniform(90, 130)) > 0.2) & (np.sin(y * rng.uniform(60, 90)) > 0.1)
    textures = (
        50 * y - 12 + 22 * np.maximum(_noise(rng, size, (6, 4)), 0),  # haze and clouds
        9 * _noise(rng, size, (30, 100)),  # upright blades
        17 * _noise(rng, size, (30, 40)),  # clumps of leaves
        11 * _noise(rng, size, (70, 12)),  # flat ripples
        12 - 55 * windows,
        4 * _noise(rng, size, (8, 8)),
    )
    colors = (_PAINT + rng.normal(0, 9, _PAINT.shape) + rng.normal(0, 9, (len(_PAINT), 1))) * rng.uniform(0.8, 1.12)
    shade = np.choose(mask, textures) + 5 * _noise(rng, size, (3, 4))
    image = colors[mask] + shade[..., None] + 3 * rng.standard_normal((*size, 3), np.float32)
    return image.clip(0, 255).astype(np.uint8)
