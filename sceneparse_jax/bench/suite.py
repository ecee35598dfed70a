"""Runs benchmarks, and records them with the hardware."""

import importlib
import importlib.metadata
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

import cpuinfo
import jax
import joblib
import psutil
from jax.experimental.compilation_cache import compilation_cache

from sceneparse_jax.bench.table import Row, format_table
from sceneparse_jax.data import Dataset
from sceneparse_jax.runtime import files
from sceneparse_jax.runtime.devices import describe_devices


def hardware() -> dict[str, str]:
    return {
        "processor": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
        "cores": str(joblib.cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "devices": describe_devices(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{package: importlib.metadata.version(package) for package in ("jax", "numpy", "sceneparse")},
    }


def run_suite(names: Sequence[str], data: Dataset | None, quick: bool, out: Path, source: str | None = None) -> str:
    """Returns the table. The files are written after each benchmark, so stopping keeps the finished ones."""
    machine = hardware()
    setting = {"inputs": source or "generated", "size": "quick" if quick else "full"}
    heading = ", ".join(f"{key}: {value}" for key, value in (machine | setting).items())
    rows: list[Row] = []
    was_cached = jax.config.jax_enable_compilation_cache  # type: ignore[attr-defined]
    _cache_compiled_code(False)  # or the time to compile would be the time to read a file
    try:
        for name in names:
            print(f"Running {name}...", file=sys.stderr)
            rows += importlib.import_module(f"{__package__}.{name}").run(data, quick)
            record = {"hardware": machine, **setting, "rows": [row._asdict() for row in rows]}
            files.write_json(out / "bench.json", record)
            files.write_bytes(out / "bench.md", f"{heading}\n\n{format_table(rows)}\n".encode())
    finally:
        _cache_compiled_code(was_cached)
    return f"{heading}\n\n{format_table(rows)}"


def _cache_compiled_code(enabled: bool) -> None:
    jax.config.update("jax_enable_compilation_cache", enabled)
    compilation_cache.reset_cache()  # JAX reads the setting only once
