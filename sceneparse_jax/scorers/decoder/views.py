"""Makes the views that training draws its crops from. The descriptor is costly, so it sees each view only once.

A plain view is an image or a tile as prediction sees it. An altered view is a small window that is zoomed, rotated,
flipped and relit before it is described: for the same cost, many small ones teach more than a few large ones.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
from jaxtyping import Bool, Float, Int

from sceneparse_jax.data import Image, Mask
from sceneparse_jax.runtime.parallel import shared_map
from sceneparse_jax.scorers.decoder.plan import ALTERED_SIDE, DecoderPlan
from sceneparse_jax.scorers.decoder.survey import Reader
from sceneparse_jax.scorers.decoder.symmetry import draw_orientation
from sceneparse_jax.scorers.decoder.windows import (
    Describe,
    Grid,
    Inputs,
    Window,
    cell_places,
    cut_image,
    cut_mask,
    make_inputs,
    window_layout,
)

ZOOM = (-0.3, 0.2)  # the range of the logarithm of a window's side, against its usual side
STRETCH = 0.05
ANGLES = (0.1, 0.45)  # the most rotation in radians, where images have an upright direction and where they have none
MARGIN = 3  # cells cut on each side of a window, so that rotation leaves no empty corner
GAMMA = 0.2  # the deviation of its logarithm
GAIN = 0.1


class View(NamedTuple):
    """A described window of a training image, with its labels at working size."""

    image: int
    inputs: Inputs
    mask: Mask
    present: Bool[np.ndarray, "K R C"]  # which cells hold each class


class Describers(NamedTuple):
    """The descriptor, for each kind of view: plain ones are worth keeping on disk, and altered ones are not."""

    plain: Describe
    altered: Describe


class _Cut(NamedTuple):
    scaled: Float[np.ndarray, "h w bands"]
    places: Float[np.ndarray, "R C 2"]
    mask: Mask


def make_views(
    plan: DecoderPlan, readers: Sequence[Reader], describers: Describers, seed: int, round_: int
) -> list[View]:
    """Makes one round's views. Images that hold a class which few others hold get more altered views."""

    def views_of(images: np.ndarray, altered: bool) -> list[View]:
        cut_view, describe = (_cut_altered, describers.altered) if altered else (_cut_plain, describers.plain)

        def of_image(item: tuple[int, int]) -> list[View]:
            index, count = item
            image, mask = readers[index]()
            random, rows = np.random.default_rng([seed, round_, index, altered]), class_rows(mask, plan.classes)
            cuts = (cut_view(random, plan, image, mask, rows) for _ in range(count))
            return [
                View(
                    index,
                    make_inputs(plan, cut.scaled, cut.places, describe),
                    cut.mask,
                    _classes_in_cells(plan, cut.mask),
                )
                for cut in cuts
            ]

        items = sorted(Counter(images.tolist()).items())
        return [
            view for views in shared_map(of_image, items, "altered views" if altered else "features") for view in views
        ]

    plain = views_of(_choose_images(plan, readers, seed, round_), altered=False)
    present = np.array([view.present.any((1, 2)) for view in plain])
    ends = np.cumsum(present @ (1 / np.maximum(present.sum(0), 1)))
    chosen = np.searchsorted(ends, (np.arange(plan.altered_views) + 0.5) / max(plan.altered_views, 1) * ends[-1])
    return [*plain, *views_of(np.array([view.image for view in plain])[chosen], altered=True)]


def _choose_images(plan: DecoderPlan, readers: Sequence[Reader], seed: int, round_: int) -> Int[np.ndarray, " views"]:
    """Takes the images in turn. If not all fit, some places are kept for images of each class, however rare."""
    order = np.roll(np.random.default_rng(seed).permutation(len(readers)), -round_ * plan.plain_views)
    if len(readers) <= plan.plain_views:
        return np.resize(order, plan.plain_views)
    wanted, kept = np.full(plan.classes, max(1, plan.plain_views // (4 * plan.classes))), []
    for index in order:
        present = class_rows(readers[index]()[1], plan.classes).any(1)
        if (wanted[present] > 0).any():
            wanted[present] -= 1
            kept.append(index)
        if (wanted <= 0).all():
            break
    return np.concatenate([np.array(kept, int), order[~np.isin(order, kept)]])[: plan.plain_views]


def class_rows(mask: Mask, classes: int) -> Int[np.ndarray, "K H"]:
    """Counts each class's pixels in each row."""
    return np.array([np.bincount(row[row >= 0], minlength=classes) for row in mask]).T


def _classes_in_cells(plan: DecoderPlan, mask: Mask) -> Bool[np.ndarray, "K R C"]:
    present = np.zeros((plan.classes + 1, *(side // plan.cell_size for side in mask.shape)), bool)
    rows, columns = np.arange(len(mask))[:, None], np.arange(mask.shape[1])
    present[np.maximum(mask + 1, 0), rows // plan.cell_size, columns // plan.cell_size] = True
    return present[1:]


def _cut(plan: DecoderPlan, image: Image, mask: Mask, window: Window, grid: tuple[int, int]) -> _Cut:
    labels = cut_mask(mask, window, (grid[0] * plan.cell_size, grid[1] * plan.cell_size))
    return _Cut(cut_image(plan, image, window, grid), cell_places(plan, mask.shape, window, grid), labels)


def plain_window(random: np.random.Generator, plan: DecoderPlan, mask: Mask, rows: np.ndarray) -> tuple[Window, Grid]:
    """Returns the whole image or, if the plan is tiled, a tile over a labelled pixel."""
    size, grid = window_layout(plan, mask.shape)
    top, left = map(int, choose_corner(random, mask, rows, np.array(size)) if plan.tiled else (0, 0))
    return Window(top, left, *size), grid


def _cut_plain(random: np.random.Generator, plan: DecoderPlan, image: Image, mask: Mask, rows: np.ndarray) -> _Cut:
    return _cut(plan, image, mask, *plain_window(random, plan, mask, rows))


def _cut_altered(random: np.random.Generator, plan: DecoderPlan, image: Image, mask: Mask, rows: np.ndarray) -> _Cut:
    size, grid = window_layout(plan, mask.shape)
    side = min(ALTERED_SIDE, *plan.grid)
    cell = np.divide(size, grid) * np.exp(random.uniform(*ZOOM) + random.uniform(-STRETCH, STRETCH, 2))
    corner = np.rint(choose_corner(random, mask, rows, side * cell) - MARGIN * cell)
    outer = side + 2 * MARGIN
    window = Window(*corner.astype(int).tolist(), *np.ceil(outer * cell).astype(int).tolist())

    angle = random.uniform(-1, 1) * ANGLES[plan.symmetry.flip]
    flip, mirror, turn = draw_orientation(random, plan.symmetry)
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = (matrix[:, ::-1] if turn else matrix) * [[1 - 2 * mirror], [1 - 2 * flip]]
    scaled, places, labels = (
        _transform(part, matrix, side / outer) for part in _cut(plan, image, mask, window, (outer, outer))
    )
    gamma, gain = np.exp(random.normal(0, [GAMMA, GAIN])).tolist()
    return _Cut(gain * np.sign(scaled) * np.abs(scaled) ** gamma, places, labels)


def choose_corner(
    random: np.random.Generator, mask: Mask, rows: Int[np.ndarray, "K H"], size: Float[np.ndarray, " 2"]
) -> Float[np.ndarray, " 2"]:
    """Places a window over a labelled pixel, for which all of the mask's classes are equally likely."""
    if not rows.any():
        return np.zeros(2)
    label = random.choice(np.flatnonzero(rows.any(1)))
    row = random.choice(len(mask), p=rows[label] / rows[label].sum())
    corner = [row, random.choice(np.flatnonzero(mask[row] == label))] - random.uniform(0.1, 0.9, 2) * size
    room = mask.shape - size
    return np.clip(corner, np.minimum(room, 0), np.maximum(room, 0))


def _transform(array: np.ndarray, matrix: Float[np.ndarray, "2 2"], share: float) -> np.ndarray:
    """Resamples the middle `share` of each side, mapping (x, y) about the centre by `matrix`. Labels stay whole."""
    if array.ndim == 3:
        return np.stack([_transform(plane, matrix, share) for plane in np.moveaxis(array, -1, 0)], axis=-1)
    source = np.array(array.shape[::-1])
    side = max(round(share * source.max()), 1)
    linear = source[:, None] * matrix * share / side
    affine = np.column_stack([linear, source / 2 - linear.sum(1) * side / 2]).ravel().tolist()
    method = PIL.Image.Resampling.BICUBIC if array.dtype.kind == "f" else PIL.Image.Resampling.NEAREST
    picture = PIL.Image.fromarray(np.ascontiguousarray(array, np.float32))
    return np.asarray(picture.transform((side, side), PIL.Image.Transform.AFFINE, affine, method)).astype(array.dtype)
