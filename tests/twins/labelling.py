"""The labelling problem as the paper writes it, xᵀΦx with xᵀMx = 0, and its optimum by enumeration."""

import itertools

import numpy as np


def matrices(unary, affinity, relations, forbidden):
    """Φ and M over (region, class) pairs. A ban is on M's diagonal."""
    n, classes = unary.shape
    banned = np.isinf(unary).ravel()
    others = 1 - np.eye(n)
    phi = np.diag(np.where(banned, 0, unary.ravel())) + np.kron(affinity * others, np.eye(classes)) / 2
    mutex = np.diag(banned) + sum(np.kron(r * others, f) for r, f in zip(relations, forbidden, strict=True))
    return phi, mutex


def judge(labellings, unary, affinity, _adjacency, relations, forbidden):
    """The score of each labelling, and whether it keeps the rules."""
    phi, mutex = matrices(unary, affinity, relations, forbidden)
    x = np.eye(unary.shape[1])[labellings].reshape(*np.shape(labellings)[:-1], -1)
    return (x @ phi * x).sum(axis=-1), (x @ mutex * x).sum(axis=-1) == 0


def every_labelling(n, classes):
    return np.array(list(itertools.product(range(classes), repeat=n)))


def optimum(*arrays):
    """-inf where no labelling keeps the rules."""
    scores, allowed = judge(every_labelling(*arrays[0].shape), *arrays)
    return scores[allowed].max(initial=-np.inf)


def random_graph(seed, n=7, classes=3, hostile=False):
    """A hostile graph has bans, repelling pairs, and rules between a class and itself."""
    rng = np.random.default_rng(seed)
    unary = rng.normal(size=(n, classes))
    affinity = np.triu(rng.normal(0 if hostile else 0.6, 0.5, (n, n)) * (rng.random((n, n)) < 0.5), 1)
    affinity = affinity + affinity.T if hostile else np.abs(affinity + affinity.T)
    forbidden = rng.random((2, classes, classes)) < 0.3
    if hostile:
        unary[rng.random((n, classes)) < 0.15] = -np.inf
    else:
        forbidden &= ~np.eye(classes, dtype=bool)
    return unary, affinity, affinity != 0, rng.random((2, n, n)) < 0.2, forbidden
