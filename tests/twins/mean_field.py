"""Sharpening of scores that are the image's size, with no padding and no compiling. Sides must be even."""

import numpy as np
from PIL import Image
from scipy.special import softmax


def _filter(values, color, source, step, width, chroma):
    total, mass = np.zeros(values.shape), np.full(values.shape[:2], 0.02)
    y, x = np.indices(mass.shape)
    for dy in (-step, 0, step):
        for dx in (-step, 0, step):
            inside = (y + dy >= 0) & (y + dy < len(mass)) & (x + dx >= 0) & (x + dx < mass.shape[1])
            at = (y + dy) * inside, (x + dx) * inside
            weight = inside * np.exp(-(((source[at] - color) * [1, chroma, chroma]) ** 2).sum(-1) / (2 * width**2))
            total += weight[..., None] * values[at]
            mass += weight
    return total / mass[..., None]


def sharpen(image, log_probs, settings):
    picture = Image.fromarray(image).convert("YCbCr")
    small = picture.reduce(2)
    fine, coarse = np.asarray(picture, float), np.asarray(small, float)
    unary = -settings.knee * np.log1p((log_probs.max(-1, keepdims=True) - log_probs) / settings.knee)
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(unary, -1, 0))
    coarse_unary = np.dstack([plane.resize(small.size, Image.Resampling.BICUBIC) for plane in planes])
    message, strength = 0, settings.strength * min(0.7 + 4 * (1 - softmax(log_probs, axis=-1).max(-1)).mean(), 2.5)
    for _ in range(4):
        belief, message = softmax(coarse_unary + message, axis=-1), 0
        for p, (pull, width) in enumerate(zip(settings.pulls, settings.widths, strict=True)):
            belief = _filter(belief, coarse, coarse, 2**p, width, settings.chroma)
            message = message + strength * pull * belief
    message, coarse = (array.repeat(2, 0).repeat(2, 1) for array in (message, coarse))
    return softmax(unary + _filter(message, fine, coarse, 2, settings.carry_width, settings.chroma), axis=-1)
