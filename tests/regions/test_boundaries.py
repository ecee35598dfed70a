import itertools

import numpy as np
import pytest

from sceneparse_jax.regions.boundaries import TOLERANCE, boundary_f1, boundary_matches


def outline(labels, truth, label):
    def on_border(y, x):
        around = [(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)]
        inside = [at for at in around if 0 <= at[0] < len(labels) and 0 <= at[1] < labels.shape[1]]
        return truth[y, x] >= 0 and any(labels[at] != label and truth[at] >= 0 for at in inside)

    return [at for at in itertools.product(*map(range, labels.shape)) if labels[at] == label and on_border(*at)]


def share_near(points, others):
    return np.mean([any(np.hypot(y - v, x - u) <= TOLERANCE for v, u in others) for y, x in points])


@pytest.mark.parametrize("seed", range(4))
def test_boundary_f1_agrees_with_brute_force(seed):
    random = np.random.default_rng(seed)
    truth = np.kron(random.integers(-1, 3, (5, 5)), np.ones((6, 6), int))
    predicted = np.kron(random.integers(0, 3, (3, 6)), np.ones((10, 5), int))
    expected = []
    for label in range(3):
        true, found = outline(truth, truth, label), outline(predicted, truth, label)
        recall, precision = share_near(true, found), share_near(found, true)
        expected.append(2 * recall * precision / (recall + precision))
    *scores, absent = boundary_f1(boundary_matches(truth, predicted, 4))
    assert scores == pytest.approx(expected) and absent is None
