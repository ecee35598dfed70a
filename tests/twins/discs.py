"""Scenes of two discs on a plain ground, and the simplest descriptor."""

import numpy as np
import PIL.Image

COLORS = np.array([[60, 130, 60], [120, 160, 230], [230, 30, 30]], np.uint8)
NAMES = ["ground", "blue", "red"]


def discs(seed):
    random, mask, (y, x) = np.random.default_rng(seed), np.zeros((96, 128), np.int16), np.mgrid[:96, :128]
    for label in (1, 2):
        mask[np.hypot(x - random.integers(20, 108), y - random.integers(20, 76)) < random.integers(12, 20)] = label
    return (COLORS[mask] + random.normal(0, 5, (96, 128, 3))).clip(0, 255).astype(np.uint8), mask


def mean_colors(rgb, grid):
    return (np.asarray(PIL.Image.fromarray(rgb).resize(grid[::-1], PIL.Image.Resampling.BOX)) / 255).astype("f2")


READERS = [lambda seed=seed: discs(seed) for seed in range(12)]
