"""Labelling problems to measure the search on: generated graphs, and graphs of real images."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import log_softmax
from skimage.color import rgb2lab
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sceneparse_jax import crf, regions, rules
from sceneparse_jax.data import Dataset, Example, evaluation_split, for_display
from sceneparse_jax.errors import InputError

REGIONS = 140
FITTING_IMAGES = 300


class Instance(NamedTuple):
    """The arguments of `crf.solve`, in order."""

    unary: Float[np.ndarray, "n K"]
    affinity: Float[np.ndarray, "n n"]
    adjacency: Bool[np.ndarray, "n n"]
    relations: Bool[np.ndarray, "R n n"]
    forbidden: Bool[np.ndarray, "R K K"]


def generated(
    seed: int, size: int, classes: int, *, dense: bool = False, ruled: float = 0.3, banned: float = 0.0
) -> Instance:
    """Points in a square, with noisy evidence for a few patches of classes.

    About the share `ruled` of all triples is forbidden, half of them as pairs of classes that never meet. The
    patches take no notice of the rules. The share `banned` of the unaries is -inf, but never that of class 0.
    """
    rng = np.random.default_rng(seed)
    points, centres = rng.random((size, 2)), rng.random((8, 2))
    truth = rng.integers(classes, size=len(centres))[KDTree(centres).query(points)[1]]
    logits = 2.5 * np.eye(classes)[truth] + rng.normal(size=(size, classes)) + rng.normal(0, 0.5, classes)
    unary = crf.area_unary(log_softmax(logits, axis=1), rng.lognormal(0, 0.7, size))
    unary[:, 1:][rng.random((size, classes - 1)) < banned] = -np.inf

    adjacency = np.zeros((size, size), bool)
    np.put_along_axis(adjacency, KDTree(points).query(points, min(6, size))[1].reshape(size, -1)[:, 1:], True, axis=1)
    adjacency |= adjacency.T
    if dense:
        affinity = 5 * crf.dense_affinity(rng.normal(0, 0.2, (size, 3)) + truth[:, None] % 3 / 4, points)
    else:
        affinity = np.triu(adjacency * rng.exponential(0.4, (size, size)))
        affinity += affinity.T

    apart = np.triu(rng.random((classes, classes)) < ruled / 2)
    above, left = (apart | apart.T | (rng.random((2, classes, classes)) < ruled / 2)) & ~np.eye(classes, dtype=bool)
    return Instance(
        unary, affinity, adjacency, rules.centroid_relations(points), np.stack([above, above.T, left, left.T])
    )


class _Described(NamedTuple):
    geometry: regions.Geometry
    features: Float[np.ndarray, "n F"]  # mean Lab colour comes first
    labels: np.ndarray


def real(data: Dataset, count: int, fitting_images: int = FITTING_IMAGES) -> list[Instance]:
    """Problems of up to `count` evaluation images, with every centroid triple that the other images lack as a rule.

    The unaries come from a logistic regression on colour, texture and position, which is weak enough for the
    rules to matter.
    """
    rng = np.random.default_rng(0)
    pool = evaluation_split(data).examples
    held = [pool[index] for index in rng.permutation(len(pool))[: min(count, len(data) // 2)]]
    names = {example.name for example in held}
    rest = [example for example in data.examples if example.split != "test" and example.name not in names]
    fitted = [_describe(rest[index], len(data.classes)) for index in rng.permutation(len(rest))[:fitting_images]]
    labels = np.concatenate([np.empty(0, int), *(image.labels for image in fitted)])
    if not held or len(np.unique(labels[labels >= 0])) < 2:
        raise InputError("the search benchmark needs training images that show two classes or more: give more data")
    features = np.concatenate([image.features for image in fitted])
    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-3, max_iter=300))
    model.fit(features[labels >= 0], labels[labels >= 0])
    forbidden = rules.never_seen(((image.geometry.centroid, image.labels) for image in fitted), len(data.classes))

    def instance(example: Example) -> Instance:
        geometry, features, _ = _describe(example, len(data.classes))
        log_probs = np.full((len(features), len(data.classes)), -np.inf)
        log_probs[:, model.classes_] = np.log(model.predict_proba(features).clip(1e-9))
        affinity = crf.boundary_affinity(geometry.boundary, features[:, :3], geometry.area)
        relations = rules.centroid_relations(geometry.centroid)
        return Instance(
            crf.area_unary(log_probs, geometry.area), affinity / 2, geometry.adjacency, relations, forbidden
        )

    return [instance(example) for example in held]


def _describe(example: Example, classes: int) -> _Described:
    image, mask = example.read()
    image = for_display(image)
    image = regions.shrink(image, 320 * 240)
    index_map = regions.superpixels(image, "felzenszwalb", REGIONS)
    geometry = regions.describe(index_map)
    lab = rgb2lab(image.astype(np.float32) / 255)
    edges = [np.abs(slope) for scale in (0.7, 2) for slope in np.gradient(ndimage.gaussian_filter(lab[..., 0], scale))]
    means = regions.region_means(index_map, np.dstack([lab, *edges]))
    look = np.hstack([means[:, :3], np.log1p(means[:, 3:]), geometry.centroid / image.shape[:2]])
    features = np.hstack([look, look**2, np.log(geometry.area)[:, None]])
    counts = regions.class_counts(index_map, regions.resize_nearest(mask, image.shape), classes)
    return _Described(geometry, features, np.where(2 * counts.sum(axis=1) > geometry.area, counts.argmax(axis=1), -1))
