import pytest

from sceneparse_jax import crf
from sceneparse_jax.bench import search, search_problems
from sceneparse_jax.bench.search_exact import Exact
from sceneparse_jax.data import generate_scenes

pytestmark = pytest.mark.slow

INSTANCES = [search_problems.generated(seed, 40, 6) for seed in range(3)]


def test_the_default_search_is_reported_beside_the_proven_optimum():
    pytest.importorskip("pytoulbar2")
    ours, peer = search.default_rows(INSTANCES, budget=60)
    assert (ours.figures["% of proven optima"], ours.figures["mean gap, %"], peer.figures["proven"]) == (100, 0, 3)


def test_no_time_is_reported_when_the_answers_disagree(monkeypatch):
    pytest.importorskip("pytoulbar2")
    monkeypatch.setattr(search, "toulbar2", lambda *_, seconds: Exact(None, -1e9, True))
    with pytest.raises(RuntimeError, match="different problems"):
        search.default_rows(INSTANCES, budget=60)


def test_the_papers_search_does_as_well_as_its_numpy_twin():
    ours, peer = search.paper_rows(INSTANCES, crf.Settings("paper", width=4, starts=3, steps=500), budget=60)
    assert ours.figures["score on those"] == pytest.approx(peer.figures["score"], rel=0.03)


def test_the_default_search_beats_conditional_modes_which_beats_one_class():
    ours, peer = search.large_rows(INSTANCES[0])
    one_class = INSTANCES[0].unary.sum(axis=0).max() + INSTANCES[0].affinity.sum() / 2
    assert ours.figures["score"] > peer.figures["score"] > one_class


def test_problems_are_made_from_a_data_set():
    data = generate_scenes(8, size=(32, 40))
    instances = search_problems.real(data, 2)
    assert [instance.unary.shape[1] for instance in instances] == [len(data.classes)] * 2
    assert all(instance.forbidden.any() and instance.affinity.any() for instance in instances)
