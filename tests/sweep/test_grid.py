"""What a sweep expands to and how it is ranked, with no training."""

import dataclasses

import numpy as np
import pytest
from twins import vit

import sceneparse_jax as sp
from sceneparse_jax.config import FOLDER, defaults, override
from sceneparse_jax.errors import InputError
from sceneparse_jax.models.plan import make_plan
from sceneparse_jax.pipeline import store
from sceneparse_jax.sweep import make_sweep, read_sweep, run_sweep, schedule
from sceneparse_jax.sweep.summary import SweepRun, summarise

DATA = sp.generate_scenes(4, seed=0, size=(16, 16))


@pytest.mark.parametrize("name", [path.stem for path in sorted(FOLDER.glob("sweep_*.py"))])
def test_a_shipped_sweep_includes_the_papers_own_settings(name):
    config = sp.get_config(name)
    sweep = make_sweep(config, **read_sweep(name))
    assert len(sweep.points) > 1
    assert config in [override(config, point) for point in sweep.points]


def test_points_cross_the_grid_and_repeats_count_once():
    sweep = make_sweep(defaults(), grid={"pso": {"c1": ["1", 1.0, 2]}}, points=[{}, {"rnn.hidden": 7}], seeds=[3, "3"])
    hidden = defaults().rnn.hidden
    assert [tuple(point.values()) for point in sweep.points] == [(hidden, 1), (hidden, 2), (7, 1), (7, 2)]
    assert sweep.seeds == (3,)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"grid": {"pso.c3": [1]}}, "Did you mean"),
        ({"grid": {"pso.c1": 2}}, "list of values"),
        ({"grid": {"pso.c1": []}}, "empty"),
        ({"grid": {"pso.particles": [4, 0]}}, "1 or more"),
        ({"grid": {"seed": [0, 1]}}, "same validation images"),
        ({"grid": {"pso.c1": [1]}, "points": [{"pso.c1": 2}]}, "both"),
        ({"grid": {"pso.c1": range(10**12)}}, "limit"),
        ({"points": ["pso.c1"]}, "dict"),
        ({"seeds": [-1]}, "whole numbers"),
        ({"rank_by": "test_accuracy"}, "one of"),
    ],
)
def test_a_bad_sweep_is_refused(parts, message):
    with pytest.raises(InputError, match=message):
        make_sweep(defaults(), **parts)


def test_points_that_differ_only_in_what_they_do_not_read_count_once():
    sweep = make_sweep("classic", grid={"pso.iterations": [0, 5], "pso.c1": [1, 2]})
    assert [tuple(point.values()) for point in sweep.points] == [(0, 1), (5, 1), (5, 2)]


@pytest.mark.parametrize(
    ("change", "shared"),
    [
        ({"beam.width": 3}, "run preparation program"),
        ({"pso.c1": 0.1, "pso.inertia_end": 0.1, "trainer_seed": 1, "rnn.weight_decay": 1}, "preparation program"),
        ({"pso.particles": 3}, "preparation"),
        ({"regions.count": 9}, ""),
    ],
)
def test_runs_share_what_their_settings_leave_alone(change, shared):
    one, other = (make_plan(DATA, override(sp.get_config("classic"), changes)) for changes in ({}, change))
    parts = ("run", "preparation", "program")
    assert [part for part in parts if getattr(one, f"{part}_key") == getattr(other, f"{part}_key")] == shared.split()


def test_other_weights_of_the_backbone_are_a_new_run(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "run_jobs", lambda *_: {})
    sweep, folders = make_sweep({"features.backbone": vit.write_checkpoint(tmp_path / "weights")}), []
    for seed in (0, 0, 1):
        vit.write_checkpoint(tmp_path / "weights", seed=seed)
        folders.append(run_sweep(sweep, DATA, tmp_path / "sweep").outcomes[0].run.folder)
    assert folders[0] == folders[1] != folders[2]


def test_jobs_never_get_a_test_image_and_an_edited_mask_is_a_new_run(tmp_path, monkeypatch):
    given = []
    monkeypatch.setattr(schedule, "run_jobs", lambda jobs, *_: given.extend(jobs) or {})
    test, first, *rest = DATA.examples
    test = dataclasses.replace(test, split="test", read=lambda: pytest.fail("a test image was read"))
    edited = dataclasses.replace(first, read=lambda: (first.read()[0], first.read()[1][::-1]))

    def name(*examples):
        return run_sweep(make_sweep("classic"), DATA.with_examples(examples), tmp_path).outcomes[0].run.folder

    assert name(test, first, *rest) == name(first, *rest) != name(edited, *rest)
    assert next(iter(given[0].values())).args[1].examples == (first, *rest)


def test_the_ranking_is_by_the_mean_and_leaves_out_a_point_with_a_failed_run(tmp_path, monkeypatch):
    sweep = make_sweep(defaults(), grid={"pso.c1": range(5)}, seeds=range(3), folds=range(2), rank_by="mean_iou")
    ious = np.random.default_rng(0).random((5, 3, 2))
    best, *order = np.argsort(-ious.mean((1, 2)))
    runs, figures = [], {}
    for (point, seed, fold), iou in np.ndenumerate(ious):
        runs.append(SweepRun(point, seed, fold, None, f"{point}-{seed}-{fold}"))
        if (point, seed, fold) != (best, 0, 0):
            stages = {"search": {"pixel_accuracy": 1 - iou, "mean_iou": iou}}
            figures[tmp_path / runs[-1].folder] = {
                "figures": {"stages": stages, "beats_commonest_class": True, "network_learned": True}
            }
    monkeypatch.setattr(store, "holds_model", figures.__contains__)
    monkeypatch.setattr(store, "read_description", figures.get)

    summary = summarise(sweep, runs, {}, tmp_path, 0)
    assert [standing.point for standing in summary.standings] == [*order, best]
    seeds = 100 * ious[order[0]].mean(axis=1)
    assert f"{seeds.mean():.2f} ± {seeds.std(ddof=1):.2f}" in str(summary).splitlines()[3]
    assert "failed: 1 of 6" in str(summary).splitlines()[-1]
    summary.write(tmp_path)
    assert 'alt="mean IoU by pso.c1"' in (tmp_path / "sweep.html").read_text(encoding="utf-8")
