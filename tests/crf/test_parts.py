"""The solvers' parts, each against a plain account of it."""

import jax
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from twins import labelling

from sceneparse_jax import crf
from sceneparse_jax.bench.search_numpy import subgraph_levels
from sceneparse_jax.bench.search_problems import generated
from sceneparse_jax.crf import coarse, components, paper, solvers, starts
from sceneparse_jax.crf.inputs import checked


def test_evaluate_agrees_with_the_quadratic_program_past_one_word_of_relations():
    rng = np.random.default_rng(0)
    relations, forbidden = rng.random((20, 5, 5)) < 0.03, rng.random((20, 3, 3)) < 0.25
    arrays = (*labelling.random_graph(1, 5, hostile=True)[:3], relations, forbidden)
    problem, every = crf.make_problem(*arrays, shape=(5, 3)), labelling.every_labelling(5, 3)
    assert len(problem.relations) == 2
    solutions = jax.jit(jax.vmap(crf.evaluate, (None, 0)))(problem, every)
    scores, allowed = labelling.judge(every, *arrays)
    assert 0 < allowed.sum() < len(allowed)
    np.testing.assert_array_equal(solutions.feasible, allowed)
    np.testing.assert_allclose(solutions.score[allowed], scores[allowed], atol=1e-5)


@pytest.mark.parametrize("dense", [False, True])
def test_linkage_agrees_with_scipy(dense):
    instance = generated(1, 40, 3, dense=dense)
    levels = jax.jit(components.linkage)(crf.make_problem(*instance))
    np.testing.assert_allclose(levels[:40, :40], subgraph_levels(instance.affinity), atol=1e-6)


@pytest.mark.parametrize("likeliest", [False, True])
def test_the_papers_successors_are_connected_sets_with_exact_gains(likeliest):
    instance, rng = generated(2, 40, 3), np.random.default_rng(0)
    inputs, problem = checked(*instance), crf.make_problem(*instance, shape=(40, 3))
    parents, draws = rng.integers(3, size=(2, 40)), rng.random((3, 2, 20))
    layout = jax.jit(components.lay_out)(problem)
    moves = jax.jit(paper.successors, static_argnums=4)(problem, layout, parents, draws, likeliest)
    for labels, chosen, target, gain in zip(parents.repeat(20, axis=0), *map(np.asarray, moves), strict=True):
        assert len(set(labels[chosen])) == 1
        assert connected_components(instance.adjacency[chosen][:, chosen])[0] == 1
        assert likeliest or target in labels[instance.adjacency[chosen].any(axis=0) & (labels != labels[chosen][0])]
        assert gain == pytest.approx(inputs.score(np.where(chosen, target, labels)) - inputs.score(labels), abs=1e-4)


def test_the_starts_are_the_likeliest_labellings_in_order():
    likelihood = np.random.default_rng(0).normal(size=(5, 3))
    every = labelling.every_labelling(5, 3)
    ranked = every[np.argsort(-likelihood[np.arange(5), every].sum(axis=1))]
    np.testing.assert_array_equal(starts.likeliest_labellings(likelihood, 50), ranked[:50])


def test_random_starts_use_every_class_but_the_banned():
    problem = crf.make_problem([[0, -np.inf, -9], [-np.inf, 0, -np.inf]], np.zeros((2, 2)), np.zeros((2, 2)))
    drawn = jax.jit(starts.random_labellings, static_argnums=2)(jax.random.key(0), problem, 40)
    assert set(map(tuple, drawn[:, :2].tolist())) == {(0, 1), (2, 1)}


def test_repair_lets_the_larger_class_stay_and_priorities_give_others_their_turn():
    unary = np.array([[0, -1, -1], [0, -1, -1], [0, -1, -1], [-50, 0, -40]])  # the last is the surest by far
    never_together = np.zeros((1, 3, 3), bool)
    never_together[0, 0, 1] = True
    problem = crf.make_problem(unary, np.zeros((4, 4)), np.ones((4, 4)), np.ones((1, 4, 4)), never_together)
    repaired = jax.jit(starts.repaired_starts)(jax.random.key(0), problem, np.tile(problem.start, (20, 1)))[:, :4]
    assert repaired[0].tolist() == [0, 0, 0, 2]
    assert set(map(tuple, repaired.tolist())) == {(0, 0, 0, 2), (1, 1, 1, 1)}


def test_clusters_score_and_keep_the_rules_as_their_regions_do():
    cluster, every, outcomes = np.array([0, 1, 0, 2, 1, 3]), labelling.every_labelling(4, 3), []
    for seed in range(20):
        arrays = labelling.random_graph(seed, 6, 3, hostile=True)
        scores, allowed = labelling.judge(every[:, cluster], *arrays)
        small, small_allowed = labelling.judge(every, *coarse.contract(checked(*arrays), cluster)[:5])
        np.testing.assert_array_equal(small_allowed, allowed)
        np.testing.assert_allclose(np.diff(small[allowed]), np.diff(scores[allowed]), atol=1e-5)
        outcomes += allowed.tolist()
    assert 0 < np.mean(outcomes) < 1


def test_coarsening_joins_like_neighbours_and_gives_up_without_any():
    unary, chain = np.repeat(-np.eye(3), [5, 2, 13], axis=0), np.eye(20, k=1, dtype=bool)
    unary = 3 * (-1 - unary)
    small, cluster = coarse.coarsen(checked(unary, np.zeros((20, 20)), chain), 6)
    assert len(small.unary) == 6 and (np.diff(cluster) >= 0).all()
    np.testing.assert_array_equal(small.start[cluster], unary.argmax(axis=1))
    assert coarse.coarsen(checked(unary, np.zeros((20, 20)), 0 * chain), 6) is None


def test_leaving_out_dead_classes_keeps_the_optimum():
    left_out = 0
    for seed in range(30):
        unary, affinity, adjacency, relations, forbidden = labelling.random_graph(seed, 5, 4, hostile=True)
        unary -= [0, 0, 2, 4]
        forbidden[:, 0] = forbidden[:, :, 0] = False
        live = solvers._live_classes(checked(unary, affinity, adjacency, relations, forbidden))
        left_out += 4 - len(live)
        narrow = labelling.optimum(unary[:, live], affinity, adjacency, relations, forbidden[:, live][:, :, live])
        assert narrow == pytest.approx(labelling.optimum(unary, affinity, adjacency, relations, forbidden))
    assert left_out > 10


def test_boundary_affinity_falls_with_contrast_and_ignores_units():
    boundary, area = 4.0 * (np.eye(3, k=1) + np.eye(3, k=-1)), np.full(3, 16.0)
    colors = np.array([[10], [10], [0]], np.uint8)
    affinity = crf.boundary_affinity(boundary, colors, area)
    np.testing.assert_allclose(affinity, [[0, 1, 0], [1, 0, 1 / np.e], [0, 1 / np.e, 0]], rtol=1e-6)
    np.testing.assert_allclose(crf.boundary_affinity(3 * boundary, colors / 255, 9 * area), affinity, rtol=1e-6)
    np.testing.assert_array_equal(crf.boundary_affinity(boundary, 0 * colors, area), boundary / 4)


def test_dense_affinity_and_area_unary_by_hand():
    affinity = crf.dense_affinity(np.array([[0], [0.25]]), np.array([[0, 0], [0.2, 0]]))
    np.testing.assert_allclose(affinity, (1 - np.eye(2)) * (np.exp(-0.5) + np.exp(-2)) / 2, rtol=1e-6)
    np.testing.assert_allclose(crf.area_unary(-np.ones((2, 1)), np.array([10, 30])), [[-0.5], [-1.5]])
