"""The last stage of `parse` and `refine`: labels from scored regions, and the choice of how to find them."""

from sceneparse_jax.decide.labels import Smoothing, decide
from sceneparse_jax.decide.tuning import HeldOut, tune, tune_sharpening

__all__ = ["HeldOut", "Smoothing", "decide", "tune", "tune_sharpening"]
