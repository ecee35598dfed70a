"""One contract for every solver, then what each promises beyond it. Nearly all problems here pad to one shape."""

import jax
import numpy as np
import pytest
from twins import labelling

from sceneparse_jax import crf
from sceneparse_jax.bench.search_exact import toulbar2
from sceneparse_jax.bench.search_problems import generated
from sceneparse_jax.crf import solvers

pytestmark = pytest.mark.slow

KEEP_RULES = ("beam", "paper", "swendsen_wang", "logistic")


def solve(arrays, solver="beam", **options):
    settings = crf.Settings() if solver == "beam" else crf.Settings(solver, width=4, starts=3, steps=500)
    return crf.solve(*arrays, settings=settings, **options)


@pytest.mark.parametrize("solver", crf.SOLVERS)
def test_every_solver_reports_the_truth_and_repeats_itself(solver):
    for seed in range(12):
        arrays = labelling.random_graph(seed, hostile=seed % 2)
        result = solve(arrays, solver, seed=seed)
        score, allowed = labelling.judge(result.labels, *arrays)
        assert result.feasible == allowed
        if allowed:
            assert result.score == pytest.approx(score)
        if solver in KEEP_RULES and seed % 2 == 0:
            assert allowed
        np.testing.assert_array_equal(solve(arrays, solver, seed=seed).labels, result.labels)


@pytest.mark.parametrize("solver", crf.SOLVERS)
def test_every_solver_smooths_an_outlier_and_respects_a_ban(solver):
    chain = np.eye(5, k=1) + np.eye(5, k=-1)
    unary = np.array([[0, -1], [0, -1], [-0.2, 0], [0, -1], [-np.inf, 0]])
    assert solve((unary, 0.5 * chain, chain), solver).labels.tolist() == [0, 0, 0, 0, 1]
    assert solve((unary, 50 * chain, chain), solver).labels[-1] == 1
    assert solve(([[0.0, 1.0]], [[0]], [[0]]), solver).labels.tolist() == [1]


@pytest.mark.parametrize("solver", crf.SOLVERS)
def test_every_solver_says_when_nothing_keeps_the_rules(solver):
    everywhere = np.ones((3, 3))
    assert not solve((np.zeros((3, 2)), everywhere, everywhere, [everywhere], [np.eye(2)]), solver).feasible
    assert not solve(([[0, 0], [-np.inf, -np.inf], [0, 0]], everywhere, everywhere), solver).feasible


@pytest.mark.parametrize("hostile", [False, True])
def test_the_default_search_finds_the_enumerated_optimum(hostile):
    for seed in range(40):
        arrays = labelling.random_graph(seed, hostile=hostile)
        result = solve(arrays)
        assert (result.score if result.feasible else -np.inf) == pytest.approx(labelling.optimum(*arrays)), seed


def test_toulbar2_finds_the_enumerated_optimum():
    pytest.importorskip("pytoulbar2")
    for seed in range(20):
        arrays = labelling.random_graph(seed, hostile=True)
        assert toulbar2(*arrays).score == pytest.approx(labelling.optimum(*arrays), abs=1e-4)


def test_the_default_search_matches_toulbar2_on_larger_graphs():
    pytest.importorskip("pytoulbar2")
    instances = [generated(seed, 60, 7, dense=seed % 3 == 0, banned=0.2 * (seed % 2)) for seed in range(500, 520)]
    assert sum(solve(arrays).score > toulbar2(*arrays).score - 1e-4 for arrays in instances) >= 19


def test_strong_dense_affinities_without_rules_end_where_no_region_gains():
    # Rounding is largest here, and a search that takes it for a gain goes round in circles.
    for seed, weight in enumerate([1, 3, 10, 30, 1000]):
        unary, affinity, adjacency, *_ = generated(seed, 64, 6, dense=True)
        affinity = weight * affinity.astype(np.float64)
        labels, score, _ = solve((unary, affinity, adjacency))
        value = unary + affinity @ np.eye(6)[labels]
        np.testing.assert_allclose(value[np.arange(64), labels], value.max(axis=1), rtol=1e-5, atol=1e-4)
        assert score >= unary.sum(axis=0).max() + affinity.sum() / 2 - 1e-3


def test_many_classes_are_narrowed_to_the_live_ones_and_named_as_given(monkeypatch):
    monkeypatch.setattr(solvers, "FEW_CLASSES", 8)  # the width that is compiled already
    solve(generated(0, 20, 4))
    compiled = solvers._search._cache_size()
    for seed in range(10):
        rng = np.random.default_rng(seed)
        unary, affinity, adjacency, relations, forbidden = labelling.random_graph(seed, 6, 4, hostile=True)
        unary[:, 0], forbidden[:, 0], forbidden[:, :, 0] = -1, False, False
        live = rng.choice(150, 4, replace=False)
        wide, rules = np.full((6, 150), -50.0), np.zeros((2, 150, 150), bool)
        wide[:, live], rules[:, live[:, None], live] = unary, forbidden
        result = solve((wide, affinity, adjacency, relations, rules), start=rng.integers(150, size=6))
        assert result.feasible
        assert result.score == pytest.approx(labelling.optimum(unary, affinity, adjacency, relations, forbidden))
    assert solvers._search._cache_size() == compiled


def test_a_start_from_clusters_still_ends_at_the_optimum(monkeypatch):
    pytest.importorskip("pytoulbar2")
    monkeypatch.setattr(solvers, "MANY_REGIONS", 40)
    monkeypatch.setattr(solvers, "CLUSTERS", 20)
    for arrays in (generated(seed, 60, 7, banned=0.2 * (seed % 2)) for seed in range(600, 606)):
        assert solve(arrays).score == pytest.approx(toulbar2(*arrays).score, abs=1e-4)


def test_only_the_unconstrained_baseline_puts_sky_below_grass():
    below = [[[0, 0], [1, 0]]]
    arrays = ([[0.0, -2.0], [-1.0, 0.0]], np.zeros((2, 2)), np.ones((2, 2)), below, below)
    for solver in crf.SOLVERS:
        assert solve(arrays, solver).labels.tolist() == ([0, 1] if solver == "unconstrained" else [0, 0]), solver


def test_padding_changes_nothing_and_search_maps_over_problems():
    instances = [generated(seed, 30 + 10 * seed, 5 + seed) for seed in range(3)]
    problems = jax.tree.map(lambda *x: np.stack(x), *(crf.make_problem(*one, shape=(70, 9)) for one in instances))
    # Optimising this program would take far longer than its one run.
    mapped = jax.jit(jax.vmap(crf.search, (None, 0)), compiler_options={"xla_backend_optimization_level": 0})
    batch = mapped(jax.random.key(0), problems)
    for arrays, labels, score, feasible in zip(instances, *batch, strict=True):
        result = solve(arrays)
        np.testing.assert_array_equal(labels[: len(result.labels)], result.labels)
        assert feasible
        assert score == pytest.approx(result.score, abs=1e-3)


def test_sizes_starts_groups_and_relation_counts_share_one_compilation():
    solve(generated(0, 20, 4))
    compiled = solvers._search._cache_size()
    for size in range(21, 64, 6):
        unary, affinity, adjacency, relations, forbidden = generated(size, size, 2 + size % 7)
        arrays = unary, affinity, adjacency, relations[: size % 4], forbidden[: size % 4]
        assert solve(arrays, start=np.ones(size), groups=adjacency[: size // 2]).feasible
    assert solvers._search._cache_size() == compiled


def test_a_colouring_is_found_though_no_single_class_keeps_the_rules():
    rng = np.random.default_rng(0)
    colours = rng.integers(3, size=60)
    edges = (rng.random((60, 60)) < 0.06) & (colours[:, None] != colours)
    result = solve((rng.normal(size=(60, 4)), np.zeros((60, 60)), edges, [edges], [np.eye(4)]))
    assert result.feasible
    assert not (edges & (result.labels[:, None] == result.labels)).any()


def test_neither_the_scale_of_the_scores_nor_a_huge_penalty_matters():
    unary, affinity, *rest = generated(3, 50, 6, banned=0.2)
    expected = solve((unary, affinity, *rest)).labels
    for scores, weights in [(unary * 1e-8, affinity * 1e-8), (unary + 1e7, affinity), (unary.clip(-1e30), affinity)]:
        np.testing.assert_array_equal(solve((scores, weights, *rest)).labels, expected)
