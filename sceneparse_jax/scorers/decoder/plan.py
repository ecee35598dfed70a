"""Chooses the scorer's scale, tiles, budget and augmentation from the training images and masks.

A cell is the square of an image that one token of the descriptor stands for. Working pixels are those that the
network sees, after resizing. A view is a part of an image, perhaps zoomed and flipped, that is described once.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sceneparse_jax.errors import NO_LABELS, InputError
from sceneparse_jax.scorers.brightness import Brightness
from sceneparse_jax.scorers.decoder.survey import Reader, Survey, survey, thickness
from sceneparse_jax.scorers.decoder.symmetry import Symmetry, find_symmetry

TYPICAL_THICKNESS = 7.0  # working pixels, for the harmonic mean over the classes
LEAST_THICKNESS = 2.0  # working pixels, for the thinnest class
CELL_SIZES = (8, 12, 16)  # working pixels
USUAL_CELLS = (400, 900)  # for an image, when there are many images and when there are few
MAX_CELLS = 1600  # beyond this, attention is slow and an image is cut into tiles
TILE_SIDE = 32  # cells
NEARLY = 1.2  # images keep their own size if that takes at most this many times the cells
MIN_SIDE = 10  # cells
DESCRIBED_CELLS = 140_000  # the budget for plain views, which is exceeded only to see every image once
ALTERED_SIDE = 16  # cells
STEPS = 2000  # at an effort of 1, and in each round
MANY_CLASSES = 24  # with more, the loss takes most of a step's time and there are fewer steps
FULL_BUDGET_PIXELS = 3e6  # with fewer working pixels in all, there are fewer steps
DOUBTFUL_RATIO = 2.0
SCARCE_IMAGES = 16  # a class is scarce if fewer images hold it, and under half of all
MAX_MIXING = 0.7
BRUSHES = 3.0  # an object is taken to be this many times as thick as the strokes in it


class Limits(NamedTuple):
    """What the settings fix of a plan."""

    cells: int = 0  # about how many cover an image or a tile, or 0 to choose
    tile: int = 0  # a tile's side in the images' own pixels, or 0 to choose
    effort: float = 1.0  # scales the steps
    min_steps: int = 1
    held_cells: int = 240_000  # in all the views of one round, which bounds memory
    altered_views: int = 400  # at most. With none, nothing is augmented
    sparse: bool = False  # the masks are strokes


class DecoderPlan(NamedTuple):
    """How images are prepared and for how long the scorer trains. `json.dumps(plan._asdict())` saves it."""

    classes: int
    class_shares: Sequence[float]  # of the labelled pixels
    brightness: Brightness
    symmetry: Symmetry
    augment: bool
    tiled: bool  # images are resized by `scale` and cut into tiles, or else each is resized to about `grid`
    scale: float  # working pixels for each pixel of a typical image, along a side
    grid: Sequence[int]  # rows and columns of cells, in a tile or a typical image
    cell_size: int  # working pixels
    sides: Sequence[float]  # the least and the greatest square root of a training image's area
    plain_views: int  # whole images or tiles, in each round
    altered_views: int  # small augmented windows, in each round
    rounds: int  # how many sets of views training goes through
    steps: int
    mixing: float = 0.0  # the share of crops that exchange a rectangle with another
    second_zoom: float = 0.0  # of a second view in prediction, which is flipped if that is safe; 0 for none
    presence: float = 0.0  # the weight in each pixel's logits of the class's best log-probability in the window
    sparse: bool = False  # the masks are strokes, which training spreads to the image's edges
    widened: bool = False  # and which it also widened beforehand, since that cost nothing on validation images
    self_trained: int = 0  # images whose pseudo-labels it went on to learn from

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "DecoderPlan":
        """Restores a plan from `_asdict()`, also after a passage through JSON."""
        nested = {"brightness": Brightness(*saved["brightness"]), "symmetry": Symmetry(*saved["symmetry"])}
        return cls(**{**saved, **nested})

    @property
    def bands(self) -> int:
        """The number of bands in an image."""
        return len(self.brightness.low)

    @property
    def window_pixels(self) -> int:
        """The working pixels of a tile or a typical image."""
        return math.prod(self.grid) * self.cell_size**2

    def __str__(self) -> str:
        rows, columns = self.grid
        size = f"{columns * self.cell_size} x {rows * self.cell_size} pixels ({columns} x {rows} cells)"
        layout = f"in tiles of {size}" if self.tiled else f"whole, at about {size}"
        names = ("vertical flips", "mirroring", "quarter turns")
        safe = [name for name, allowed in zip(names, self.symmetry, strict=True) if allowed]
        mixed = ["mixed crops"] if self.mixing else []
        changes = ", ".join(["zoom", "rotation", "brightness", *safe, *mixed]) if self.augment else "none"
        second = f"\nPrediction: averaged with a second view at {self.second_zoom:.0%}." if self.second_zoom else ""
        presence = "\nA class counts for less in an image where it is nowhere sure." if self.presence else ""
        views = (self.plain_views + self.altered_views) * self.rounds
        strokes = (
            f"\nMasks: strokes, {'widened and ' * self.widened}spread to the images' edges." if self.sparse else ""
        )
        own = f"\nSelf-training: on its own labels for {self.self_trained} images." if self.self_trained else ""
        return (
            f"Bands: {self.bands}, with values from {min(self.brightness.low):g} to {max(self.brightness.high):g}.\n"
            f"Scale: images are scored at {self.scale:.0%} of their size, {layout}.\n"
            f"Augmentation: {changes}.\n"
            f"Training: {self.steps} steps on {views} views of the images.{strokes}{own}{second}{presence}"
        )


def choose_plan(readers: Sequence[Reader], classes: int, limits: Limits) -> DecoderPlan:
    """Measures the data set, and chooses all that `limits` leave open.

    Raises:
        InputError: If no pixel is labelled, or the images differ in their bands.
    """
    cells, tile, augment = limits.cells, limits.tile, limits.altered_views > 0
    found = survey(readers, classes)
    if not found.areas.any():
        raise InputError(NO_LABELS)
    sides = np.sqrt(found.shapes.prod(1))
    shape = np.median(sides) * np.median(found.shapes / sides[:, None], axis=0)
    needed = min(_needed_scale(found) / (BRUSHES if limits.sparse else 1), 1.0)

    usual = float(np.clip(DESCRIBED_CELLS / len(readers), *USUAL_CELLS))
    tiled = bool(tile) or (not cells and shape.prod() * (needed / CELL_SIZES[-1]) ** 2 > MAX_CELLS)
    if tile:
        window = np.array([tile, tile], float)
    else:
        window = np.minimum(shape, TILE_SIDE * CELL_SIZES[-1] / needed) if tiled else shape
    grid, cell_size = _choose_grid(window, needed, usual, cells)
    scale = cell_size * math.sqrt(math.prod(grid) / window.prod())

    tiles = float(np.maximum(found.shapes / window, 1).prod(1).mean()) if tiled else 1.0
    working_pixels = len(readers) * tiles * math.prod(grid) * cell_size**2
    share = limits.effort * min(1, math.sqrt(working_pixels / FULL_BUDGET_PIXELS))  # of the full budget
    steps = max(math.ceil(share * STEPS * min(1, 2 * MANY_CLASSES / (MANY_CLASSES + classes))), limits.min_steps)
    plain_views, altered_views = _count_views(len(readers), tiles, math.prod(grid), min(steps / STEPS, 1), limits)
    return DecoderPlan(
        classes=classes,
        class_shares=(found.areas.sum(0) / found.areas.sum()).tolist(),
        brightness=found.brightness,
        symmetry=find_symmetry(found) if augment else Symmetry(),
        augment=augment,
        tiled=bool(tiled),
        scale=scale,
        grid=grid,
        cell_size=cell_size,
        sides=[float(sides.min()), float(sides.max())],
        plain_views=plain_views,
        altered_views=altered_views,
        rounds=max(1, steps // STEPS),
        steps=steps,
        mixing=_mixing(found, len(readers)) if augment else 0.0,
        sparse=limits.sparse,
    )


def self_training_plan(plan: DecoderPlan, shapes: Sequence[Sequence[int]], limits: Limits) -> DecoderPlan:
    """Returns the plan by which crops are drawn from pseudo-labelled images of these shapes."""
    window = np.array(plan.grid) * plan.cell_size / plan.scale
    tiles = float(np.maximum(np.array(shapes) / window, 1).prod(1).mean()) if plan.tiled else 1.0
    share = min(limits.effort, 1) / 2
    halved = limits._replace(held_cells=limits.held_cells // 2)  # the labelled images' views are held too
    plain, altered = _count_views(len(shapes), tiles, math.prod(plan.grid), share, halved)
    return plan._replace(plain_views=plain, altered_views=altered, rounds=1, mixing=MAX_MIXING * plan.augment)


def scale_in_doubt(plan: DecoderPlan, shape: Sequence[int]) -> bool:
    """Tells whether an image would be resized far more or far less than any training image was.

    Such an image may show a wider field, or the same field more finely. A tiled plan resizes all images alike, so it
    has no such doubt.
    """
    side = math.sqrt(shape[0] * shape[1])
    return not plan.tiled and not plan.sides[0] / DOUBTFUL_RATIO < side < plan.sides[1] * DOUBTFUL_RATIO


def _needed_scale(found: Survey) -> float:
    widths = thickness(found)
    return float(max(TYPICAL_THICKNESS * np.mean(1 / widths), LEAST_THICKNESS / widths.min()))


def _mixing(found: Survey, images: int) -> float:
    """A scarce class would be learned by its surroundings, which mixing replaces. To other classes it does harm."""
    holders = images * (found.areas > 0).mean(0)
    return min(2 * float(np.mean(holders[holders > 0] < min(SCARCE_IMAGES, images / 2))), MAX_MIXING)


def _count_views(images: int, tiles: float, cells: int, share: float, limits: Limits) -> tuple[int, int]:
    """Counts the plain and the altered views, for `tiles` windows of `cells` cells in each image."""
    affordable = max(images, int(share * DESCRIBED_CELLS / cells))
    plain = max(min(math.ceil(images * tiles), affordable, limits.held_cells // cells), 1)
    room = max(limits.held_cells - plain * cells, 0) // ALTERED_SIDE**2
    return plain, min(math.ceil(share * limits.altered_views), room)


def _choose_grid(window: np.ndarray, needed: float, usual: float, cells: int) -> tuple[list[int], int]:
    """Chooses the cells of a window and their size, for a scale between `needed` and 1 if possible."""
    side = math.sqrt(window.prod())
    wanted_size = side * needed / math.sqrt(cells or usual)
    cell_size = min(CELL_SIZES, key=lambda size: abs(size - wanted_size))
    if not cells:
        fewest, most = ((side * scale / cell_size) ** 2 for scale in (needed, 1))
        enough = max(usual, fewest)
        cells = round(min(most if most < NEARLY * enough else enough, MAX_CELLS))
    return [max(round(length / side * math.sqrt(cells)), MIN_SIDE) for length in window], cell_size
