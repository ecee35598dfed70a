"""Parses built by hand, with no model."""

import numpy as np

from sceneparse_jax.data import Classes
from sceneparse_jax.results import Change, Merge, Parse

CLASSES = Classes(("sky", "grass", "water"), (3, 7, 20), ((0, 0, 255), (0, 255, 0), (255, 0, 0)))
RULE = ("sky", "below", "grass")


def stripes(classes=CLASSES, size=(8, 6)):
    """Four bands, top to bottom: sky, grass, water, and one that looks like sky but that the rule made water."""
    regions = np.repeat(np.arange(size[0]) * 4 // size[0], size[1]).reshape(size).astype(np.int32)
    scores = np.array([[0.8, 0.1, 0.1], [0.1, 0.9, 0.0], [0.2, 0.1, 0.7], [0.6, 0.0, 0.4]], np.float32)
    sky, grass, water = classes.names
    tree = (Merge((2, 3), 2.0, scores[2]), Merge((4, 1), 1.0, scores[1]), Merge((0, 5), -1.0, scores[0]))
    changes = (Change(3, sky, water, (sky, "below", grass)),)
    image = np.full((*size, 3), 100, np.uint8)
    return Parse(image, classes, regions, scores, np.array([0, 1, 2, 2]), changes, tree, "sea side")
