"""Altered copies of a labelled image, so that a scorer with few images learns their classes and not the images."""

import numpy as np

from sceneparse_jax.data.dataset import Mask, Rgb


def jitter(seed: int, image: Rgb, mask: Mask) -> tuple[Rgb, Mask]:
    """A crop, mirrored for an odd seed, in slightly different light."""
    generator = np.random.default_rng(seed)
    size = np.ceil(generator.uniform(0.65, 0.9) * np.array(mask.shape)).astype(int)
    top, left = generator.integers(np.array(mask.shape) - size + 1)
    crop = np.s_[top : top + size[0], left : left + size[1]]
    step = -1 if seed % 2 else 1
    tones = np.linspace(0, 1, 256)[:, None] ** generator.uniform(0.75, 1.3) * generator.uniform(0.93, 1.07, 3)
    table = np.clip(255 * tones, 0, 255).round().astype(np.uint8)
    return table[image[crop][:, ::step], np.arange(3)], mask[crop][:, ::step]
