"""An image as the network sees it: N regions and E edges, both padded, with F features and K classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.sparse.csgraph import connected_components

from sceneparse_jax.buckets import bucket, pad_to

SEGMENTS = 63  # true segments told apart in one image
_EDGES_PER_REGION = 3  # a planar graph has fewer, so the regions' bucket settles the edges' too


class Graph(NamedTuple):
    """Padding is zeros throughout: a region with no area and no pixels, or an edge from region 0 to itself."""

    features: Float[np.ndarray | Array, "N F"]
    edges: Int[np.ndarray | Array, "E 2"]
    area: Float[np.ndarray | Array, " N"]  # share of the image
    counts: Float[np.ndarray | Array, "N K"]  # pixels of each true class
    prior: Float[np.ndarray | Array, "N K"]  # logits that the network corrects
    segment: Int[np.ndarray | Array, " N"]  # the connected piece of one true class that a region lies in, largest first
    size: Int[np.ndarray | Array, ""]  # real regions


def make_graph(
    features: Float[np.ndarray, "n F"],
    adjacency: Bool[np.ndarray, "n n"],
    area: Float[np.ndarray, " n"],
    counts: Float[np.ndarray, "n K"] | None = None,
    prior: Float[np.ndarray, "n K"] | None = None,
) -> Graph:
    """Pads one image's regions to a bucket. Parts that do not touch are linked, so that one tree spans them all."""
    size = len(features)
    classes = next((given.shape[1] for given in (counts, prior) if given is not None), 0)
    counts = np.zeros((size, classes)) if counts is None else counts
    prior = np.zeros((size, classes)) if prior is None else prior
    adjacency = np.logical_or(adjacency, np.transpose(adjacency))
    _, firsts = np.unique(connected_components(adjacency)[1], return_index=True)
    edges = np.concatenate([np.argwhere(np.triu(adjacency, 1)), np.stack([firsts[:-1], firsts[1:]], axis=1)])
    label = np.c_[np.zeros(size), counts].argmax(axis=1)
    _, segment = connected_components(adjacency & (label[:, None] == label))
    rank = np.argsort(-np.bincount(segment, counts.sum(axis=1)), kind="stable").argsort()
    graph = Graph(
        features=np.asarray(features, np.float32),
        edges=edges.astype(np.int32),
        area=np.asarray(area / np.sum(area), np.float32),
        counts=np.asarray(counts, np.float32),
        # A class of probability zero stays out of reach, but its loss is finite.
        prior=np.maximum(prior - prior.max(axis=1, keepdims=True, initial=-np.inf), -50).astype(np.float32),
        segment=np.minimum(rank[segment], SEGMENTS).astype(np.int32),
        size=np.asarray(size, np.int32),
    )
    regions = bucket(size)
    return _pad(graph, regions, bucket(len(edges), _EDGES_PER_REGION * regions))


def common_shape(graphs: Sequence[Graph]) -> tuple[int, int]:
    """The numbers of regions and edges that just hold each of the graphs: time in training grows with both."""
    regions = max(int(graph.size) for graph in graphs)
    regions += -regions % 16
    edges = max(int(np.count_nonzero(graph.edges[:, 1])) for graph in graphs)
    return regions, max(edges + -edges % 32, 32)


def stack(graphs: Sequence[Graph], shape: tuple[int, int] | None = None) -> Graph:
    """Graphs along a new leading axis, padded to `shape`: by default, their `common_shape`."""
    shape = shape or common_shape(graphs)
    return Graph(*map(np.stack, zip(*(_pad(graph, *shape) for graph in graphs), strict=True)))


def _pad(graph: Graph, regions: int, edges: int) -> Graph:
    rows = {name: edges if name == "edges" else regions for name in Graph._fields if name != "size"}
    return graph._replace(**{name: pad_to(getattr(graph, name)[:count], (count,)) for name, count in rows.items()})
