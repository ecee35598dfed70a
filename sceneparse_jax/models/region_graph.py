"""An image cut into regions, with all that the recursive network and the search read of it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from sceneparse_jax import regions as segmentation
from sceneparse_jax import rnn
from sceneparse_jax.data import Image, Mask
from sceneparse_jax.features.classic import region_features
from sceneparse_jax.regions.geometry import Regions

MAX_TILED_PIXELS, MAX_TILED_REGIONS = 2048 * 2048, 1024


class Scene(NamedTuple):
    """At the working size."""

    image: Image
    regions: Regions
    graph: rnn.Graph  # its features are not yet standardised


class Standard(NamedTuple):
    """Brings each of F features to mean 0 and deviation 1 over the training regions."""

    mean: Float[np.ndarray, " F"]
    scale: Float[np.ndarray, " F"]

    def __call__(self, graph: rnn.Graph) -> rnn.Graph:
        real = np.arange(len(graph.area))[:, None] < graph.size
        return graph._replace(features=np.clip((graph.features - self.mean) * self.scale, -6, 6) * real)


def fit_standard(graphs: list[rnn.Graph]) -> Standard:
    features = np.concatenate([graph.features[: graph.size] for graph in graphs])
    mean, deviation = features.mean(0, np.float64), features.std(0, np.float64)
    return Standard(mean.astype(np.float32), (1 / (deviation + 1e-3)).astype(np.float32))


def make_scene(
    image: Image, cell_scores: Float[np.ndarray, "rows columns K"], config: ConfigDict, mask: Mask | None = None
) -> Scene:
    """Sharpens the cells' log-probabilities, cuts regions, and describes each."""
    max_pixels, count = config.image.max_pixels, config.regions.count
    if config.image.tile:  # the budgets are per tile
        tiles = max(image.shape[0] * image.shape[1] // config.image.tile**2, 1)
        max_pixels = max(max_pixels, min(max_pixels * tiles, MAX_TILED_PIXELS))
        count = max(count, min(count * tiles, MAX_TILED_REGIONS))
    image = segmentation.shrink(image, max_pixels)

    sharpening = segmentation.Sharpening(strength=config.regions.sharpening)
    probabilities = segmentation.sharpen(image, cell_scores, sharpening)
    if config.regions.method == "scores":
        regions = segmentation.cut(image, probabilities, count)
    else:
        regions = segmentation.superpixels(image, config.regions.method, count)

    geometry, scores = segmentation.describe(regions), segmentation.region_means(regions, probabilities)
    features = region_features(image, regions, geometry, scores)
    prior = np.log(scores + 1e-12) if config.regions.prior else np.zeros_like(scores)
    counts = None
    if mask is not None:
        counts = segmentation.class_counts(regions, segmentation.resize_nearest(mask, image.shape), scores.shape[1])
    return Scene(image, regions, rnn.make_graph(features, geometry.adjacency, geometry.area, counts, prior))
