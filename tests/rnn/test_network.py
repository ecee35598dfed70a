"""The network against its plain twin, and at the edges of its input."""

import functools

import jax
import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import accuracy_score, jaccard_score
from twins import graphs, network

from sceneparse_jax import rnn
from sceneparse_jax.models.objectives import CachedLogits
from sceneparse_jax.runtime.devices import compiled

OBJECTIVE = rnn.LossSettings(kappa=0.3)
quick = functools.partial(compiled, brief=True)


def weights(seed, extras=True, scale=1.0, hidden=4, classes=3):
    shapes = jax.eval_shape(lambda: rnn.init(jax.random.key(0), 6, hidden, classes, extras, extras))
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda x: (scale * rng.normal(size=x.shape)).astype(np.float32), shapes)


def children(merges):
    return [[child.number for child in node.children] for node in merges]


def parsed(params, graph):
    return rnn.trim(quick(rnn.predict)(params, graph), int(graph.size))


def loss(params, graph, kind):
    risk = rnn.RISKS[kind](params, graph, OBJECTIVE)
    return sum(risk), risk


def risk_and_gradient(params, graph, kind):
    return jax.grad(loss, has_aux=True)(params, graph, kind)[::-1]


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize(("seed", "n"), list(enumerate([2, 3, 9, 17, 32])))
def test_prediction_matches_the_twin(seed, n, extras):
    params, regions = weights(seed, extras), graphs.regions(seed, n)
    twin, found = network.Network(params, *regions), parsed(params, rnn.make_graph(*regions))
    merges, _ = twin.parse()
    assert found.children.tolist() == children(merges)
    np.testing.assert_allclose(found.scores, [node.score for node in merges], atol=1e-3)
    np.testing.assert_allclose(found.vectors, [*twin.leaves, *(node.vector for node in merges)], atol=1e-5)
    np.testing.assert_allclose(softened(found.leaf_logits), softened(twin.leaf_logits(merges)), atol=1e-4)
    np.testing.assert_allclose(found.node_logits, [twin.node_logits(node) for node in merges], atol=1e-4)
    assert [set(np.flatnonzero(row)) for row in rnn.subtrees(found.children, n)] == [set(m.regions) for m in merges]


def softened(logits):
    return logits - logits.max(axis=1, keepdims=True)


@pytest.mark.parametrize("kind", rnn.RISKS)
@pytest.mark.parametrize("seed", range(3))
def test_risk_matches_the_twin_and_its_gradient_the_twins_finite_differences(seed, kind):
    params, regions = weights(seed), graphs.regions(seed, 10 + seed, unknown=0.2)
    risk, gradient = quick(risk_and_gradient, ("kind",))(params, rnn.make_graph(*regions), kind)

    def twin(direction, step):
        moved = jax.tree.map(lambda x, d: x.astype(float) + step * d, params, direction)
        return getattr(network.Network(moved, *regions), f"{kind}_risk")(OBJECTIVE.kappa)

    np.testing.assert_allclose(risk, twin(params, 0), rtol=1e-3, atol=1e-5)
    for name, change in weights(seed + 100)._asdict().items():
        direction = jax.tree.map(np.zeros_like, params)._replace(**{name: change.astype(float)})
        slope = (sum(twin(direction, 1e-6)) - sum(twin(direction, -1e-6))) / 2e-6
        assert np.sum(getattr(gradient, name) * change) == pytest.approx(slope, rel=2e-3, abs=2e-4), name


def three_trees(params, stacked):
    def trees(graph):
        leaves = rnn.leaf_vectors(params, graph)
        return jax.vmap(lambda penalty: rnn.greedy_tree(params, graph, leaves, penalty))(
            np.array([rnn.CORRECT, 0, 0.3])
        )

    return jax.vmap(trees)(stacked)


def test_graphs_of_different_sizes_parse_together_as_they_do_alone():
    params, scenes = weights(0, extras=False), [graphs.regions(n, n, unknown=0.25) for n in (5, 14, 23)]
    trees = quick(three_trees)(params, rnn.stack([rnn.make_graph(*scene) for scene in scenes], (48, 200)))
    for scene, found, mistakes in zip(scenes, np.array(trees.children), trees.mistakes, strict=True):
        n = len(scene[0])
        expected = [network.Network(params, *scene).parse(penalty) for penalty in (-np.inf, 0, 0.3)]
        assert (found[:, n - 1 :] == rnn.NO_NODE).all()
        assert np.where(found >= 48, found - 48 + n, found)[:, : n - 1].tolist() == [children(m) for m, _ in expected]
        assert mistakes.tolist() == [count for _, count in expected]
    assert not trees.mistakes[:, 0].any()
    assert trees.mistakes[:, 2].any()


@pytest.mark.parametrize("seed", range(4))
def test_coverage_matches_the_twin(seed):
    params, regions = weights(seed), graphs.regions(seed, 20)
    twin, graph = network.Network(params, *regions), rnn.make_graph(*regions)
    found = quick(rnn.coverage)(graph, quick(rnn.predict)(params, graph).children)
    assert found == pytest.approx(twin.coverage(twin.parse()[0]), abs=1e-5)


def test_prediction_does_not_read_the_true_classes():
    features, adjacency, area, counts, prior = graphs.regions(0, 20)
    told, untold = (parsed(weights(0), rnn.make_graph(features, adjacency, area, c, prior)) for c in (counts, None))
    jax.tree.map(np.testing.assert_array_equal, told, untold)


def test_no_prior_is_a_flat_prior():
    arguments, params = graphs.regions(0, 20)[:3], weights(0, extras=False)
    bare, flat = (parsed(params, rnn.make_graph(*arguments, None, prior)) for prior in (None, np.zeros((20, 3))))
    np.testing.assert_allclose(bare.leaf_logits, flat.leaf_logits, atol=1e-6)


def test_a_new_network_gives_the_priors_labels():
    graph = graphs.graph(0, 20)
    params = jax.device_get(rnn.init(jax.random.key(0), 6, 4, 3, guided=True, context=True))
    np.testing.assert_array_equal(parsed(params, graph).leaf_logits, graph.prior[:20])


def awkward(case):
    features, adjacency, area, counts, prior = graphs.regions(1, 1 if case == "one region" else 12)
    if case == "all unknown":
        counts[:] = 0
    if case == "one class":
        counts[:, 1:] = 0
    if case == "no edges":
        adjacency[:] = False
    if case == "all edges":
        adjacency[:] = True
    if case == "banned class":
        prior[:, 0] = -np.inf
    if case == "all alike":
        features[:], prior[:], area[:] = 0, 0, 1
    return weights(0, scale=300 if case == "huge weights" else 1), rnn.make_graph(
        features, adjacency, area, counts, prior
    )


@pytest.mark.parametrize(
    "case",
    ["one region", "all unknown", "one class", "no edges", "all edges", "banned class", "all alike", "huge weights"],
)
def test_awkward_input_gives_a_whole_tree_and_finite_numbers(case):
    params, graph = awkward(case)
    found = parsed(params, graph)
    assert sorted(found.children.ravel()) == list(range(2 * graph.size - 2))
    results = [found, *(quick(risk_and_gradient, ("kind",))(params, graph, kind) for kind in rnn.RISKS)]
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(results))


def test_quality_matches_scikit_learn():
    rng = np.random.default_rng(0)
    logits, counts = rng.normal(size=(3, 9, 5)), rng.integers(0, 9, (3, 9, 5)).astype(float)
    counts[..., 4] = counts[2] = 0  # a class that is only predicted counts, as it does in `evaluate`
    true, chosen = np.broadcast_arrays(np.arange(5), logits.argmax(axis=-1)[..., None])
    pixels = {"y_true": true.ravel(), "y_pred": chosen.ravel(), "sample_weight": counts.ravel()}
    expected = accuracy_score(**pixels), jaccard_score(**pixels, labels=range(5), average="macro"), 0.6
    np.testing.assert_allclose(
        quick(CachedLogits.quality)(CachedLogits(logits, 0 * logits, counts, np.array([0.5, 0.7, 0]))),
        expected,
        rtol=1e-5,
    )


def test_the_closed_form_label_layer_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    leaves = rng.normal(size=(600, 4)) + np.eye(3, 4)[labels]
    solved = quick(rnn.solve_labels)(weights(0), leaves[None], np.eye(3)[labels][None])
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(leaves, labels).decision_function(leaves)
    np.testing.assert_allclose(softened(leaves @ solved.label + solved.label_bias), softened(expected), atol=5e-3)
