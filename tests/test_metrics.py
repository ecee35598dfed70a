import warnings

import numpy as np
import pytest
from sklearn import metrics as peer

from sceneparse_jax.crf import area_unary
from sceneparse_jax.metrics import Metrics, confusion_matrix


@pytest.mark.parametrize("seed", range(20))
def test_metrics_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    classes = int(random.choice([2, 5, 200]))
    truth = random.choice(random.integers(-1, classes, 8), (9, 11)).astype(np.int16)
    truth[0, 0] = 0
    guess = random.choice(random.integers(-1, classes, 8), truth.shape).astype(np.int16)
    predicted = np.where(random.random(truth.shape) < 0.5, truth, guess)
    ours = Metrics(confusion_matrix(truth, predicted, classes))

    y, p = truth[truth >= 0], predicted[truth >= 0]
    present = sorted((set(y) | set(p)) - {-1})
    with warnings.catch_warnings(action="ignore"):
        assert (ours.confusion == peer.confusion_matrix(y, p, labels=[*range(classes), -1])[:-1]).all()
        assert ours.pixel_accuracy == pytest.approx(peer.accuracy_score(y, p))
        assert ours.class_accuracy == pytest.approx(peer.balanced_accuracy_score(y, p))
        assert ours.mean_iou == pytest.approx(peer.jaccard_score(y, p, labels=present, average="macro"))


def test_an_absent_class_counts_in_no_mean():
    metrics = Metrics(confusion_matrix(np.array([0, 0, 0, 0]), np.array([0, 0, 0, 1]), 3))
    assert (metrics.accuracies, metrics.ious) == ([0.75, None, None], [0.75, 0, None])
    assert metrics.summary() == {"pixel_accuracy": 0.75, "mean_iou": 0.375, "class_accuracy": 0.75}


def test_a_wholly_unknown_mask_gives_no_nan():
    assert set(Metrics(confusion_matrix(np.full((2, 2), -1), np.zeros((2, 2), int), 1)).summary().values()) == {0}


def test_the_shapes_in_annotations_are_checked_while_the_tests_run():
    with pytest.raises(TypeError, match="area"):
        area_unary(np.zeros((3, 2)), np.ones(1))
