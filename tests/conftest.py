"""One tiny data set and one model trained on it, shared by every test that needs a real run."""

import importlib.metadata
import os

import pytest

import sceneparse_jax as sp

TINY = {"features.cells": 48, "scorer.min_steps": 75, "regions.count": 24, "gradient.steps": 6, "pso.iterations": 2}
BRIEF = {"scorer.min_steps": 8, "scorer.epochs": 0.2}  # for tests that need a training, and no accuracy from it
# These take a third off the time to compile. XLA aborts at a flag that it has dropped, so other versions go without.
QUICK_COMPILING = (
    "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
)


def pytest_configure(config):
    # Most of the suite's time is compiling, so its commands and workers share one cache, apart from the user's own.
    cache = config.cache.mkdir("sceneparse")
    os.environ["SCENEPARSE_CACHE"] = str(cache)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if importlib.metadata.version("jaxlib").startswith("0.10."):
        os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)

    from sceneparse_jax.runtime.memory import keep_freed_memory

    keep_freed_memory()

    from sceneparse_jax.runtime.devices import wait_for_late_devices  # JAX reads the environment as it is imported

    wait_for_late_devices()  # its flags are part of each key of that cache


@pytest.fixture(scope="session")
def tiny_flags():
    return ["--config=classic:quick", *(f"--config.{name}={value}" for name, value in TINY.items())]


@pytest.fixture
def tiny_config():
    return _tiny_config()


@pytest.fixture(scope="session")
def brief_flags(tiny_flags):
    return [*tiny_flags, *(f"--config.{name}={value}" for name, value in BRIEF.items())]


@pytest.fixture
def brief_config():
    from sceneparse_jax.config import override

    return override(_tiny_config(), BRIEF)


@pytest.fixture
def cell_config():
    from sceneparse_jax.config import variant

    return variant(_tiny_config(), {"scorer.kind": "head", "scorer.views": 0})


def _tiny_config():
    from sceneparse_jax.config import override

    return override(sp.get_config("classic:quick"), TINY)


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    from sceneparse_jax.data import write_dataset

    folder = tmp_path_factory.mktemp("tiny") / "data"
    write_dataset(sp.generate_scenes(14, seed=0, size=(48, 64)), folder)
    return folder


@pytest.fixture(scope="session")
def tiny_run(tiny_data):
    sp.fit(sp.load_dataset(tiny_data), _tiny_config(), workdir=tiny_data.parent / "run")
    return tiny_data.parent / "run"
