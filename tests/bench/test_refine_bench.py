import pytest

from sceneparse_jax.bench import refine

pytestmark = pytest.mark.slow


def test_the_benchmark_shows_refine_gaining_on_weak_scores():
    rows = refine.run(None, quick=True)
    weak = {row.contender: row.figures for row in rows if "weak" in row.work}
    assert len(rows) == 16
    assert weak["sceneparse"]["pixel accuracy"] > weak["scores alone"]["pixel accuracy"]
