"""Measures a data set in one pass. There are N images and K classes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sceneparse_jax.buckets import row_blocks
from sceneparse_jax.data import Image, Mask
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.scorers.brightness import MAX_IMAGES, SAMPLED_PIXELS, Brightness, learn_brightness, sample_pixels

Reader = Callable[[], tuple[Image, Mask]]


class Survey(NamedTuple):
    """What the plan is chosen from. Pairs are in the order (vertical, horizontal)."""

    shapes: Int[np.ndarray, "N 2"]
    areas: Float[np.ndarray, "N K"]
    edges: Float[np.ndarray, "N K 2"]  # how many of a class's pixels' neighbours along each axis have another label
    centres: Float[np.ndarray, "N K 2"]  # from -0.5 to 0.5 across the image, and NaN where the class is absent
    brightness: Brightness


def survey(readers: Sequence[Reader], classes: int) -> Survey:
    """Measures up to MAX_IMAGES images, evenly spaced through the data set."""
    chosen = np.unique(np.linspace(0, len(readers) - 1, MAX_IMAGES).round().astype(int))

    def measure(index: int) -> tuple:
        image, mask = readers[index]()
        return sample_pixels(image, mask, SAMPLED_PIXELS // len(chosen)), mask.shape, *_measure_mask(mask, classes)

    samples, *columns = zip(*thread_map(measure, chosen, "measuring"), strict=True)
    shapes, areas, edges, centres = map(np.array, columns)
    return Survey(shapes, areas, edges, centres, learn_brightness(samples))


def thickness(found: Survey) -> Float[np.ndarray, " present"]:
    """Returns twice the area over the perimeter of each class that is present, which for a line is its width."""
    areas, perimeters = found.areas.sum(0), found.edges.sum((0, 2))
    return (2 * areas / np.maximum(perimeters, 1))[areas > 0]


def _measure_mask(mask: Mask, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def count(labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(labels.ravel().astype(np.intp) + 1, weights, classes + 1)[1:]

    areas, edges, sums = np.zeros(classes), np.zeros((classes, 2)), np.zeros((classes, 2))
    for rows in row_blocks(mask.shape):
        chunk = mask[rows]
        areas += count(chunk)
        places = np.indices(chunk.shape, np.float32)
        places[0] += rows.start
        for axis, lines in enumerate((mask[rows.start : rows.stop + 1], chunk.T)):
            differs = lines[1:] != lines[:-1]
            edges[:, axis] += count(lines[1:][differs]) + count(lines[:-1][differs])
            sums[:, axis] += count(chunk, (places[axis].ravel() + 0.5) / mask.shape[axis] - 0.5)
    return areas, edges, sums / np.where(areas > 0, areas, np.nan)[:, None]
