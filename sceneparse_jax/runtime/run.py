"""A run folder: its lock, its identity, its history, and checkpoints from which training resumes."""

import json
import math
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import filelock
import jax
import numpy as np
import safetensors.numpy
from tqdm.auto import tqdm

from sceneparse_jax.errors import InputError
from sceneparse_jax.runtime import files, hosts

State = TypeVar("State")

CHECKPOINT_SECONDS = 20.0
OWN_FILES = ("model.json", "model.safetensors", "history.jsonl", "model_rules.toml", "checkpoints")


class Run:
    """Runs the steps of training. With no folder it only shows progress.

    Resuming runs the same code again from the top: each loop and stage, known by its name, starts from its checkpoint.
    """

    def __init__(self, workdir: Path | None = None) -> None:
        self.workdir = workdir
        self.history: list[dict[str, Any]] = []

    def loop(
        self, name: str, state: State, step: Callable[[State, int], tuple[State, Mapping[str, Any]]], steps: int
    ) -> State:
        """Applies `step` `steps` times, or until its figures hold a true "done". `state` is any pytree of arrays."""
        lines: list[dict[str, Any]] = []
        if saved := self._restore(name):
            arrays, lines = saved
            leaves, structure = jax.tree.flatten(state)
            state = jax.tree.unflatten(structure, [jax.device_put(arrays[str(i)]) for i in range(len(leaves))])
        self._record(lines)

        saved_at, saved_lines = time.monotonic(), len(lines)
        with tqdm(total=steps, initial=len(lines), desc=name, unit="step", disable=None, leave=False) as bar:
            while len(lines) < steps and not (lines and lines[-1].get("done")):
                state, figures = step(state, len(lines))
                lines.append({"stage": name, "step": len(lines)} | {k: _number(v) for k, v in figures.items()})
                self._record(lines[-1:])
                bar.update()
                if self.workdir and hosts.agree(time.monotonic() - saved_at > CHECKPOINT_SECONDS):
                    self._save_tree(name, state, lines)
                    saved_at, saved_lines = time.monotonic(), len(lines)
        if len(lines) > saved_lines:
            self._save_tree(name, state, lines)
        return state

    def stage(self, name: str, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Computes the arrays once per run folder."""
        if saved := self._restore(name):
            self._record(saved[1])
            return saved[0]
        start = len(self.history)
        arrays = compute()
        self._save(name, arrays, self.history[start:])
        return arrays

    def _record(self, lines: list[dict[str, Any]]) -> None:
        self.history += lines
        if self.workdir and hosts.is_first():
            self.workdir.mkdir(parents=True, exist_ok=True)
            with (self.workdir / "history.jsonl").open("a", encoding="utf-8") as history:
                history.writelines(json.dumps(line) + "\n" for line in lines)

    def _checkpoint(self, name: str) -> Path | None:
        return self.workdir and self.workdir / "checkpoints" / f"{name}.safetensors"

    def _save_tree(self, name: str, state: Any, lines: list[dict[str, Any]]) -> None:
        self._save(name, {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(state))}, lines)

    def _save(self, name: str, arrays: Mapping[str, Any], lines: list[dict[str, Any]]) -> None:
        if path := self._checkpoint(name):
            tensors = {key: np.asarray(array, order="C") for key, array in hosts.fetch(arrays).items()}
            if hosts.is_first():
                files.write_bytes(path, safetensors.numpy.save(tensors, {"history": json.dumps(lines)}))

    def _restore(self, name: str) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]] | None:
        path = self._checkpoint(name)
        if not (path and path.exists()):
            return None
        try:
            with safetensors.safe_open(path, "numpy") as file:
                return safetensors.numpy.load_file(path), json.loads(file.metadata()["history"])
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}). Delete it and run again.") from error


def _number(value: Any) -> Any:
    """A scalar as JSON can hold it."""
    number = np.asarray(value).item()
    return None if isinstance(number, float) and not math.isfinite(number) else number


@contextmanager
def locked(workdir: Path) -> Iterator[None]:
    """Keeps other processes out of a folder. The system drops the lock when its holder dies."""

    def lock() -> None:
        workdir.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(filelock.FileLock(workdir / ".lock").acquire(blocking=False))
        except filelock.Timeout:
            raise InputError(f"{workdir} is in use by another process. Wait for it, or name another folder.") from None

    with ExitStack() as stack:
        hosts.on_first(lock)
        yield


def claim(workdir: Path, identity: dict[str, Any]) -> None:
    """Marks a folder as this run's, or refuses one that holds a run with other settings, data or rules."""
    hosts.require_same(identity, "The processes differ in their data, settings or rules. Give all the same.")
    hosts.on_first(lambda: _claim(workdir, identity))
    hosts.require_same((workdir / "run.json").exists(), f"Some hosts do not see {workdir}. Use a shared folder.")


def _claim(workdir: Path, identity: dict[str, Any]) -> None:
    path = workdir / "run.json"
    identity = json.loads(json.dumps(identity))
    if not path.exists():
        if taken := [name for name in OWN_FILES if (workdir / name).exists()]:
            raise InputError(f"{workdir} already holds {taken[0]}, which is not from this run. Name another folder.")
        files.write_json(path, identity)
        return
    try:
        saved = dict(json.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Name another folder.") from error
    # A setting that the saved run lacks was added by a later version, and does not set it apart.
    if differing := [key for key, value in saved.items() if identity.get(key) != value]:
        raise InputError(f"{workdir} holds a run that differs in {', '.join(differing[:5])}. Name another folder.")


@contextmanager
def training(workdir: Path) -> Iterator[Run]:
    """A run in a claimed folder. Its checkpoints go once the body has saved the model."""
    hosts.on_first(lambda: files.write_bytes(workdir / "history.jsonl", b""))  # filled again from the checkpoints
    try:
        yield Run(workdir)
    except InputError:
        if hosts.is_first() and not (workdir / "checkpoints").exists():  # nothing to keep: mended input may start here
            for name in ("history.jsonl", "run.json"):
                (workdir / name).unlink()
        raise
    hosts.on_first(lambda: shutil.rmtree(workdir / "checkpoints", ignore_errors=True))
