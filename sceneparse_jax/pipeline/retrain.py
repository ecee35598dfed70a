"""Training again in a folder that holds a model, which stays in use until the new one is whole."""

import shutil
from pathlib import Path

from sceneparse_jax.errors import InputError
from sceneparse_jax.models.plan import Plan, differences, holds_other_work
from sceneparse_jax.pipeline import store
from sceneparse_jax.report import evaluation_files
from sceneparse_jax.rules import Rule, as_rules, own_relations
from sceneparse_jax.runtime import files
from sceneparse_jax.runtime.run import CHECKPOINTS, HISTORY, IDENTITY

PREVIOUS = "previous"
_SET_ASIDE = ".set_aside"  # shows that the old model is safe, and that the files in its place may be of either
_RUN_FILES = (HISTORY, IDENTITY, store.ARRAYS, store.RULES, store.DESCRIPTION)  # the last marks a whole model
_EVALUATION = (evaluation_files.METRICS, evaluation_files.PAGE)


def kept_rules(workdir: Path, given: tuple[Rule, ...], names: tuple[str, ...]) -> tuple[Rule, ...]:
    """Returns the given rules, after those in the folder's model_rules.toml that were not learned."""
    folder = store.newest(workdir)
    if not store.holds_model(folder):
        return given
    learned = {tuple(entry["rule"]) for entry in store.read_description(folder)["evidence"]}
    held = as_rules(folder / store.RULES, names, own_relations(given))
    return as_rules([*(rule for rule in held if rule not in learned), *given], names)


def training_folder(workdir: Path, plan: Plan) -> Path:
    """Returns the folder itself or, if it holds another model than this plan's, a subfolder."""
    same = (workdir / IDENTITY).exists() and not differences(workdir, plan)
    return workdir / store.NEXT if store.holds_model(workdir) and not same else workdir


def make_room(workdir: Path, plan: Plan) -> None:
    """Readies the `training_folder`. Unfinished work on another plan is dropped from it, and no model is."""
    if holds_other_work(workdir):
        raise InputError(f"{workdir} holds a sweep or an experiment, and no model to train again. Name another folder.")
    for folder in (workdir / store.NEXT, workdir / PREVIOUS):
        if folder.exists() and any(folder.iterdir()) and not (folder / store.MARK).exists():
            raise InputError(f"{folder} is not from an earlier training. Move it, or name another folder.")
    install(workdir)
    folder = training_folder(workdir, plan)
    if differences(folder, plan):
        _clear(folder, _RUN_FILES)
    if folder != workdir:
        (folder / _SET_ASIDE).unlink(missing_ok=True)
        files.write_bytes(folder / store.MARK, b"")


def install(workdir: Path) -> None:
    """Puts a whole new model in the place of the old, which moves to `previous`. If cut short, it can run again."""
    upcoming, previous = store.newest(workdir), workdir / PREVIOUS
    if upcoming == workdir:
        return
    if not (upcoming / _SET_ASIDE).exists():
        _clear(previous, (*_EVALUATION, *_RUN_FILES))
        files.write_bytes(previous / store.MARK, b"")
        _copy_run(workdir, previous)
        (upcoming / _SET_ASIDE).touch()
    if evaluation_files.of_model(workdir):
        for path in filter(Path.exists, (workdir / name for name in reversed(_EVALUATION))):
            path.replace(previous / path.name)
    _copy_run(upcoming, workdir)
    _clear(upcoming, _RUN_FILES)
    shutil.rmtree(upcoming)


def _copy_run(source: Path, target: Path) -> None:
    for name in _RUN_FILES:
        if (source / name).exists():
            files.write_bytes(target / name, (source / name).read_bytes())


def _clear(folder: Path, names: tuple[str, ...]) -> None:
    """Deletes any checkpoints and these files, the last first. Others that a user has put there stay."""
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
    for name in reversed(names):
        (folder / name).unlink(missing_ok=True)
