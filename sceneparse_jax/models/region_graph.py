"""An image cut into regions, with all that the recursive network and the search read of it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from sceneparse_jax import regions as segmentation
from sceneparse_jax import rnn
from sceneparse_jax.data import Image, Mask
from sceneparse_jax.features.classic import region_features
from sceneparse_jax.features.descriptors import Descriptor
from sceneparse_jax.regions.geometry import Regions
from sceneparse_jax.scorers.cells import Scorer, cell_scores

MAX_TILED_PIXELS, MAX_TILED_REGIONS = 2048 * 2048, 1024


class RegionGraph(NamedTuple):
    """One image. Its graph's features are not yet standardised."""

    image: Image  # at the working size
    regions: Regions
    graph: rnn.Graph
    cell_scores: Float[np.ndarray, "rows columns K"]  # the scorer's own log-probabilities
    full_shape: tuple[int, ...]


class Standardiser(NamedTuple):
    """Brings each of F features to mean 0 and deviation 1 over the training regions."""

    mean: Float[np.ndarray, " F"]
    scale: Float[np.ndarray, " F"]

    def __call__(self, graph: rnn.Graph) -> rnn.Graph:
        real = np.arange(len(graph.area))[:, None] < graph.size
        return graph._replace(features=np.clip((graph.features - self.mean) * self.scale, -6, 6) * real)


def fit_standardiser(graphs: list[rnn.Graph]) -> Standardiser:
    features = np.concatenate([graph.features[: graph.size] for graph in graphs])
    mean, deviation = features.mean(0, np.float64), features.std(0, np.float64)
    return Standardiser(mean.astype(np.float32), (1 / (deviation + 1e-3)).astype(np.float32))


def region_graph(
    scorer: Scorer, descriptor: Descriptor, config: ConfigDict, image: Image, mask: Mask | None = None
) -> RegionGraph:
    """Scores the image's cells, sharpens the scores, cuts regions, and describes each."""
    cells, full_shape = cell_scores(scorer, descriptor, image, config.image.tile), image.shape[:2]
    max_pixels, count = config.image.max_pixels, config.regions.count
    if config.image.tile:  # the budgets are per tile
        tiles = max(image.shape[0] * image.shape[1] // config.image.tile**2, 1)
        max_pixels = max(max_pixels, min(max_pixels * tiles, MAX_TILED_PIXELS))
        count = max(count, min(count * tiles, MAX_TILED_REGIONS))
    image = segmentation.shrink(image, max_pixels)

    probabilities = segmentation.sharpen(image, cells, segmentation.Sharpening(strength=config.regions.sharpening))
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
    graph = rnn.make_graph(features, geometry.adjacency, geometry.area, counts, prior)
    return RegionGraph(image, regions, graph, cells, full_shape)
