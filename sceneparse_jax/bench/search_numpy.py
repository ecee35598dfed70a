"""Peers in plain NumPy: the paper's beam search, one successor at a time, and iterated conditional modes."""

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform

from sceneparse_jax.crf import Settings
from sceneparse_jax.crf.inputs import Inputs

Labels = Int[np.ndarray, " n"]


def subgraph_levels(affinity: Float[np.ndarray, "n n"]) -> Float[np.ndarray, "n n"]:
    """The highest threshold, from 0 to 1 over the range of affinities, at which two regions share a subgraph."""
    weights = squareform(affinity, checks=False)
    return 1 - squareform(cophenet(linkage((weights.max() - weights) / (np.ptp(weights) or 1), "single")))


def numpy_search(inputs: Inputs, starts: Int[np.ndarray, "S n"], settings: Settings, seed: int = 0) -> Labels:
    """The best leaf of a search from each start. The starts must keep the rules."""
    rng, levels = np.random.default_rng(seed), subgraph_levels(inputs.affinity)
    return max((_descend(rng, inputs, levels, start, settings) for start in starts), key=inputs.score)


def conditional_modes(inputs: Inputs) -> Labels:
    """From the best single class, which must keep the rules, changes one region at a time until none gains."""
    size, classes = inputs.unary.shape
    labels, changed = np.full(size, inputs.unary.sum(axis=0).argmax()), True
    while changed:
        changed = False
        for region in range(size):
            value = inputs.unary[region] + np.bincount(labels, inputs.affinity[region], classes)
            for relation, table in zip(inputs.relations, inputs.forbidden, strict=True):
                value[table[:, np.unique(labels[relation[region]])].any(axis=1)] = -np.inf
                value[table[np.unique(labels[relation[:, region]])].any(axis=0)] = -np.inf
            if value.max() > value[labels[region]] + 1e-9:
                labels[region], changed = value.argmax(), True
    return labels


def _descend(rng: np.random.Generator, inputs: Inputs, levels: np.ndarray, start: Labels, settings: Settings) -> Labels:
    beam, idle = [(inputs.score(start), start)] * settings.width, 0
    while idle < settings.rounds:
        children = {}
        for score, labels in beam:
            across = inputs.adjacency & (labels[:, None] != labels)
            border = np.flatnonzero(across.any(axis=1))
            for seed in rng.choice(border, 2 * settings.width) if len(border) else ():
                neighbour = rng.choice(np.flatnonzero(across[seed]))
                within = (labels == labels[seed]) & (levels[seed] >= rng.random() * levels[seed, neighbour])
                chosen = _connected(inputs.adjacency, seed, within)
                child = np.where(chosen, labels[neighbour], labels)
                gain = _gain(inputs, labels, chosen, labels[seed], labels[neighbour])
                if gain > 1e-9 and _keeps_rules(inputs, child, chosen, labels[neighbour]):
                    children[child.tobytes()] = (score + gain, child)
        for _, labels in beam:
            children.pop(labels.tobytes(), None)
        best = beam[0][0]
        beam = sorted([*beam, *children.values()], key=lambda state: -state[0])[: settings.width]
        idle = 0 if beam[0][0] > best else idle + 1
    return beam[0][1]


def _connected(adjacency: np.ndarray, seed: int, within: np.ndarray) -> np.ndarray:
    chosen = frontier = np.arange(len(within)) == seed
    while frontier.any():
        frontier = adjacency[frontier].any(axis=0) & within & ~chosen
        chosen = chosen | frontier
    return chosen


def _gain(inputs: Inputs, labels: Labels, chosen: np.ndarray, old: int, new: int) -> float:
    pull = inputs.affinity[chosen].sum(axis=0)
    unary = (inputs.unary[chosen, new] - inputs.unary[chosen, old]).sum()
    return unary + pull[labels == new].sum() - pull[(labels == old) & ~chosen].sum()


def _keeps_rules(inputs: Inputs, child: Labels, chosen: np.ndarray, new: int) -> bool:
    """Checks only the pairs with a region that changed."""
    as_subject = inputs.relations[:, chosen].any(axis=1) & inputs.forbidden[:, new, child]
    as_object = inputs.relations[:, :, chosen].any(axis=2) & inputs.forbidden[:, child, new]
    return not (as_subject | as_object).any()
