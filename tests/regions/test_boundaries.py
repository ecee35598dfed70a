import itertools

import numpy as np
import pytest

from sceneparse_jax.regions.boundaries import TOLERANCE, boundary_f1, boundary_matches


def outline(labels, label):
    def on_border(y, x):
        around = [(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)]
        return any(labels[at] != label for at in around if 0 <= at[0] < len(labels) and 0 <= at[1] < labels.shape[1])

    return [at for at in itertools.product(*map(range, labels.shape)) if labels[at] == label and on_border(*at)]


def share_near(points, others):
    return np.mean([any(np.hypot(y - v, x - u) <= TOLERANCE for v, u in others) for y, x in points])


@pytest.mark.parametrize("seed", range(4))
def test_boundary_f1_agrees_with_brute_force(seed):
    random = np.random.default_rng(seed)
    truth = np.kron(random.integers(0, 3, (5, 5)), np.ones((6, 6), int))
    predicted = np.kron(random.integers(0, 3, (3, 6)), np.ones((10, 5), int))
    expected = []
    for label in range(3):
        true, found = outline(truth, label), outline(predicted, label)
        recall, precision = share_near(true, found), share_near(found, true)
        expected.append(2 * recall * precision / (recall + precision))
    *scores, absent = boundary_f1(boundary_matches(truth, predicted, 4))
    assert scores == pytest.approx(expected) and absent is None


@pytest.mark.parametrize(("unknown", "shift", "expected"), [(1, 0, 1), (6, 0, 1), (6, 5, 0), (12, 0, None)])
def test_a_seam_of_unknown_pixels_is_a_border_and_a_wide_gap_is_not(unknown, shift, expected):
    predicted = np.tile(np.arange(40) >= 20 + shift, (8, 1)).astype(int)
    truth = np.tile(np.arange(40) >= 20, (8, 1)).astype(int)
    truth[:, 20 - unknown // 2 :][:, :unknown] = -1
    assert boundary_f1(boundary_matches(truth, predicted, 2)) == [expected] * 2
