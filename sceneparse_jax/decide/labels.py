"""From the scores of an image's n regions to labels that keep the rules, by any solver."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from sceneparse_jax import crf
from sceneparse_jax.config.schema import solver_name
from sceneparse_jax.data.dataset import Classes
from sceneparse_jax.decide.problem import LabellingProblem, ScoredRegions, Smoothing, make_problem
from sceneparse_jax.errors import InputError
from sceneparse_jax.results import Change
from sceneparse_jax.rules import Rule, forbidden, locate, own_relations

Solver = crf.Settings | Callable[[LabellingProblem], Any]
SolverSource = Solver | str | None


def as_solver(solver: SolverSource, config: ConfigDict) -> Solver:
    """Returns a solver as it is. A name, or else the config's own solver, gets the config's settings."""
    if isinstance(solver, crf.Settings) or callable(solver):
        return solver
    if not isinstance(solver, str | None):
        raise InputError(f"solver is {solver!r}. Give a name, a crf.Settings, or a function from a problem to labels.")
    name = solver_name(config) if solver in (None, "auto") else str(solver)
    return crf.Settings(name, patience=config.search.patience, width=config.beam.width, starts=config.beam.starts)


def label(
    scored: ScoredRegions, classes: Classes, rules: Sequence[Rule], smoothing: Smoothing, solver: Solver
) -> Int[np.ndarray, " n"]:
    """Returns each region's class. If the solver's answer breaks a rule, the default search goes on from it."""

    def keeps_rules(labels: np.ndarray) -> bool:
        return not (
            rules and (scored.relations_for(rules) & forbidden(rules, classes.names)[:, labels][:, :, labels]).any()
        )

    if scored.potentials is None and isinstance(solver, crf.Settings) and solver.solver == "beam":
        likeliest = (scored.log_probs + (smoothing.bias or 0)).argmax(axis=1).astype(np.int32)
        if (not smoothing.pulls or (likeliest == likeliest[0]).all()) and keeps_rules(likeliest):
            return likeliest  # it has the best of every term, so the problem need not be built
    problem = make_problem(scored, classes, rules, smoothing)
    labels = _solve(solver, problem, scored.seed)
    if keeps_rules(labels):
        return labels
    # No rule is between a class and itself, so the default search always ends within the rules.
    return _solve(crf.Settings(), problem._replace(start=labels), scored.seed)


def _solve(solver: Solver, problem: LabellingProblem, seed: int) -> Int[np.ndarray, " n"]:
    answer = crf.solve(*problem, settings=solver, seed=seed) if isinstance(solver, crf.Settings) else solver(problem)
    labels, (regions, classes) = np.asarray(getattr(answer, "labels", answer)), problem.unary.shape
    if labels.shape != (regions,) or not np.isin(labels, np.arange(classes)).all():
        raise InputError(f"The solver must return a class from 0 to {classes - 1} for each of {regions} regions.")
    return labels.astype(np.int32)


def explain(
    scored: ScoredRegions, labels: Int[np.ndarray, " n"], classes: Classes, rules: Sequence[Rule]
) -> tuple[Change, ...]:
    """Returns the regions that left their likeliest class, each with the first rule that its going back would break."""
    guess = scored.scores.argmax(1)
    changed = np.flatnonzero(guess != labels)
    if not len(changed):
        return ()
    causes = np.full(len(changed), len(rules))
    if rules:
        one_hot, relations = np.eye(len(classes), dtype=np.float32)[labels], scored.relations_for(rules)
        # [r, i, k]: changed region i is r of some region of class k, or some region of class k is r of it
        as_subject = relations[:, changed] @ one_hot > 0
        as_object = relations[:, :, changed].swapaxes(1, 2) @ one_hot > 0
        own = own_relations(rules)
        for index, rule in reversed(list(enumerate(rules))):
            r, a, b = locate(rule, classes.names, own)
            causes[(guess[changed] == a) & as_subject[r, :, b] | (guess[changed] == b) & as_object[r, :, a]] = index
    names, reasons = classes.names, (*rules, None)
    return tuple(
        Change(int(i), names[guess[i]], names[labels[i]], reasons[cause])
        for i, cause in zip(changed, causes, strict=True)
    )
