"""The last stage of `parse` and `refine`: labels from scored regions, and the choice of how to find them."""

from sceneparse_jax.decide.labels import Solver, SolverSource, as_solver, explain, label
from sceneparse_jax.decide.problem import LabellingProblem, ScoredRegions, Smoothing, make_problem
from sceneparse_jax.decide.tuning import HeldOut, held_out_confusions, tune, tune_sharpening
