"""Small random graphs whose features and priors say something about their classes."""

import numpy as np
from scipy.spatial import Delaunay

from sceneparse_jax import rnn


def regions(seed, n, features=6, classes=3, unknown=0.1):
    """The arguments of `make_graph`: scattered points, joined by triangulation, each of the nearest site's class."""
    rng = np.random.default_rng(seed)
    points, sites = rng.random((n, 2)), rng.random((classes + 1, 2))
    adjacency = np.ones((n, n), bool)
    if n > 3:
        adjacency[:] = False
        for triangle in Delaunay(points).simplices:
            adjacency[np.ix_(triangle, triangle)] = True
    np.fill_diagonal(adjacency, False)
    truth = np.eye(classes)[np.linalg.norm(points[:, None] - sites, axis=-1).argmin(axis=1) % classes]
    area = rng.integers(20, 200, n)
    counts = np.round(area[:, None] * (0.8 * truth + 0.2 * rng.dirichlet(np.ones(classes), n)))
    counts[rng.random(n) < unknown] = 0
    values = 2 * truth @ np.eye(classes, features) + rng.normal(size=(n, features))
    return values, adjacency, area, counts, 1.5 * truth + rng.normal(size=(n, classes))


def graph(seed, n, **options):
    return rnn.make_graph(*regions(seed, n, **options))
