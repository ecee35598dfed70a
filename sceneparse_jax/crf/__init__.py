"""Labelling a graph under hard rules: the problem, its potentials, the beam search and the baselines."""

from sceneparse_jax.crf.potentials import area_unary, boundary_affinity, dense_affinity
from sceneparse_jax.crf.problem import Problem, Solution, evaluate, make_problem
from sceneparse_jax.crf.settings import SOLVERS, Settings
from sceneparse_jax.crf.solvers import Result, search, solve

__all__ = [
    "SOLVERS",
    "Problem",
    "Result",
    "Settings",
    "Solution",
    "area_unary",
    "boundary_affinity",
    "dense_affinity",
    "evaluate",
    "make_problem",
    "search",
    "solve",
]
