"""Training again in one folder: some whole model opens from it at every moment."""

import dataclasses
import shutil

import pytest

import sceneparse_jax as sp
from sceneparse_jax.errors import InputError
from sceneparse_jax.pipeline import retrain
from sceneparse_jax.runtime import files

pytestmark = pytest.mark.slow

RULE = sp.Rule("sky", "below", "grass")


@pytest.fixture(scope="module")
def folders(tiny_data, tiny_run, tmp_path_factory):
    """A run with a rule added by hand and an evaluation, and the same after training on one mask fewer."""
    before, after = (tmp_path_factory.mktemp("retrain") / name for name in ("before", "after"))
    shutil.copytree(tiny_run, before)
    data, config = sp.load_dataset(tiny_data), sp.load(before).config
    (before / "model_rules.toml").write_text('never = [["sky", "below", "grass"]]')
    sp.evaluate(sp.load(before), data.with_examples(data.examples[:1])).write(before)
    shutil.copytree(before, after)
    fewer = data.with_examples(data.examples[1:])
    with pytest.raises(InputError, match=r"differs in data.*--retrain"):
        sp.fit(fewer, config, workdir=after)
    sp.fit(fewer, config, workdir=after, retrain=True)
    return before, after, fewer


def test_the_old_model_and_its_evaluation_move_and_its_rules_stay(folders):
    before, after, fewer = folders
    assert len(sp.load(after).trained_on) == len(fewer) and sp.load(after).rules == (RULE,)
    for name in ("model.json", "model.safetensors", "model_rules.toml", "metrics.json"):
        assert (after / "previous" / name).read_bytes() == (before / name).read_bytes()
    assert not (after / "metrics.json").exists() and not (after / "next").exists()


def test_with_nothing_changed_nothing_is_trained(folders, monkeypatch):
    _, after, fewer = folders
    monkeypatch.setattr("sceneparse_jax.models.preparation.prepare", lambda *_: pytest.fail("it trained again"))
    sp.fit(fewer, sp.load(after).config, workdir=after, retrain=True)
    assert len(sp.load(after / "previous").trained_on) == len(fewer) + 1


def test_a_training_that_fails_leaves_the_old_model(folders, tmp_path, monkeypatch):
    before, _, fewer = folders
    folder = shutil.copytree(before, tmp_path / "run")
    monkeypatch.setattr("sceneparse_jax.models.preparation.prepare", lambda *_: 1 / 0)
    for data in (fewer, dataclasses.replace(fewer, examples=fewer.examples[1:])):
        with pytest.raises(ZeroDivisionError):
            sp.fit(data, sp.load(before).config, workdir=folder, retrain=True)
        assert sp.load(folder).trained_on == sp.load(before).trained_on


@pytest.mark.parametrize("writes", range(11))
def test_a_move_that_is_cut_short_at_any_write_loses_neither_model(folders, tmp_path, monkeypatch, writes):
    before, after, _ = folders
    folder = shutil.copytree(before, tmp_path / "run")
    shutil.copytree(after, folder / "next", ignore=shutil.ignore_patterns("previous"))
    (folder / "next" / ".retraining").touch()
    allowed, write = iter(range(writes)), files.write_bytes
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(files, "write_bytes", lambda *arguments: (next(allowed), write(*arguments)))
        retrain.install(folder)
    assert sp.load(folder).trained_on == sp.load(after).trained_on
    retrain.install(folder)
    assert sp.load(folder).trained_on == sp.load(after).trained_on
    assert sp.load(folder / "previous").trained_on == sp.load(before).trained_on


def test_a_folder_of_the_users_is_not_replaced(folders, tmp_path):
    before, _, fewer = folders
    folder = shutil.copytree(before, tmp_path / "run")
    shutil.copytree(before, folder / "previous")
    with pytest.raises(InputError, match="previous is not from an earlier training"):
        sp.fit(fewer, sp.load(before).config, workdir=folder, retrain=True)


@pytest.mark.parametrize("identity", [{"being a sweep": True}, {"data": "0"}, {"data": "0", "rules": [], "peers": []}])
def test_a_folder_of_an_experiment_is_not_replaced(tiny_data, tiny_config, tmp_path, identity):
    files.write_json(tmp_path / "run.json", identity)
    before = (tmp_path / "run.json").read_bytes()
    with pytest.raises(InputError, match="a sweep or an experiment"):
        sp.fit(sp.load_dataset(tiny_data), tiny_config, workdir=tmp_path, retrain=True)
    assert (tmp_path / "run.json").read_bytes() == before
