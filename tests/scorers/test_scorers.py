import jax
import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier

from sceneparse_jax.optim import closed_form
from sceneparse_jax.scorers import boost, head


@pytest.mark.parametrize("present", [[0, 1, 2, 3], [0, 2, 3], [1, 3]])
def test_the_forest_as_arrays_agrees_with_scikit_learn(present, monkeypatch):
    random = np.random.default_rng(0)
    features = random.normal(size=(600, 6)).astype(np.float32)
    labels = np.array(present)[(features[:, : len(present)] + random.normal(size=(600, len(present)))).argmax(1)]
    fitted, fit = [], HistGradientBoostingClassifier.fit
    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", lambda self, *a: fitted.append(self) or fit(self, *a))

    forest = boost.fit(0, features, labels, classes=4, rounds=4)

    unseen = random.normal(size=(200, 6)).astype(np.float32)
    expected = np.zeros((200, 4))
    expected[:, present] = fitted[0].predict_proba(unseen)
    np.testing.assert_allclose(np.exp(boost.log_probabilities(forest, unseen)), expected, atol=1e-5)


def test_a_forest_of_one_class_is_sure_of_it():
    features = np.zeros((5, 2), np.float32)
    forest = boost.fit(0, features, np.full(5, 2), classes=3, rounds=4)
    np.testing.assert_allclose(np.exp(boost.log_probabilities(forest, features)), [[0, 0, 1]] * 5, atol=1e-6)


@pytest.mark.parametrize("gradients", [True, False])
def test_the_head_learns_from_its_rows_alone(gradients):
    features = np.random.default_rng(0).normal(5, 3, size=(12_000, 2)).astype(np.float16)
    truth = (features[:, 0] > 5) ^ (features[:, 1] > 5)  # no line separates these
    shares = np.eye(2, dtype=np.float32)[np.where(np.arange(12_000) < 5000, truth, ~truth).astype(int)]
    given = jax.random.key(0), features, shares, np.arange(5000)

    fitted = head.fit(*given, 200, head.Settings(32, 0.02, 0.1, 0.05)) if gradients else head.solve(*given, 32)

    assert (np.argmax(head.log_probabilities(fitted, features), axis=1) == truth)[5000:].mean() > 0.93


def test_the_closed_form_is_scikit_learns_discriminant_analysis_however_it_is_batched():
    random = np.random.default_rng(0)
    labels = random.choice(3, 300, p=[0.6, 0.3, 0.1])
    inputs = (random.normal(size=(300, 4)) + np.eye(4)[labels] + 1) @ random.normal(size=(4, 4))
    halves = (closed_form.moments(inputs[rows], np.eye(3)[labels[rows]]) for rows in np.split(np.arange(300), [70]))

    layer, bias = closed_form.solve(jax.tree.map(np.add, *halves), ridge=0)

    expected = LinearDiscriminantAnalysis("lsqr").fit(inputs, labels).predict_proba(inputs)
    np.testing.assert_allclose(jax.nn.softmax(inputs @ layer + bias), expected, atol=2e-3)
