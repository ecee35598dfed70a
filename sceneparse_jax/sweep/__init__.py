"""Many training runs, one table."""

from sceneparse_jax.sweep.grid import Sweep, make_sweep, read_sweep
from sceneparse_jax.sweep.jobs import Cluster
from sceneparse_jax.sweep.schedule import run_sweep
from sceneparse_jax.sweep.summary import Summary

__all__ = ["Cluster", "Summary", "Sweep", "make_sweep", "read_sweep", "run_sweep"]
