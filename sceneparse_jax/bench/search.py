"""The default search beside toulbar2, and the paper's search beside plain NumPy."""

import importlib.util
import time
from collections.abc import Sequence

import jax
import numpy as np

from sceneparse_jax import crf
from sceneparse_jax.bench.search_exact import toulbar2
from sceneparse_jax.bench.search_numpy import conditional_modes, numpy_search
from sceneparse_jax.bench.search_problems import REGIONS, Instance, generated, real
from sceneparse_jax.bench.table import Row
from sceneparse_jax.crf.inputs import checked
from sceneparse_jax.crf.starts import likeliest_labellings, repaired_starts
from sceneparse_jax.data import Dataset

TIE = 1e-4  # toulbar2 rounds each cost, so its optimum may be this far from the true one
SHAPES = ((20, 2), (20, 150), (60, 30), (250, 5))  # regions and classes, each sparse and dense
RULED = (0.02, 0.4)  # few rules and many


def run(data: Dataset | None, quick: bool) -> list[Row]:
    """Seconds are per problem, from the caller's arrays to the labels."""
    if data is None:
        size = 48 if quick else REGIONS
        instances = [generated(seed, size, 8, ruled=(0.05, 0.3)[seed % 2]) for seed in range(4 if quick else 20)]
    else:
        instances = real(data, 4, 20) if quick else real(data, 100)
    settings = crf.Settings(solver="paper", starts=2 if quick else 50)
    rows = [*default_rows(instances, 2 if quick else 300), *paper_rows(instances[:20], settings, 1 if quick else 20)]
    if data is None and not quick:
        for regions, classes in SHAPES:
            varied = [generated(1000 + i, regions, classes, dense=i % 2 > 0, ruled=RULED[i // 2 % 2]) for i in range(8)]
            rows += default_rows(varied, 60)
        for dense, ruled in zip((False, True), RULED, strict=True):
            rows += large_rows(generated(1000, 2000, 150, dense=dense, ruled=ruled))
    return rows


def default_rows(instances: Sequence[Instance], budget: float) -> list[Row]:
    """Compares on as many of the problems as toulbar2 gets through in about `budget` seconds."""
    work = f"default search, {_size(instances)}"
    results, seconds, compiling = _timed(instances, crf.Settings())
    if importlib.util.find_spec("pytoulbar2") is None:
        ours = Row(work, "sceneparse", float(seconds.mean()), compiling, {"problems": len(instances)})
        return [ours, Row(work, "toulbar2", None, None, {})]

    exact, began = [], time.perf_counter()
    for instance in instances:
        exact.append(toulbar2(*instance, seconds=10))
        if (spent := time.perf_counter() - began) > budget:
            break
    gaps, misses, matched = [], [], []
    for instance, result, answer in zip(instances, results, exact, strict=False):
        if answer.labels is not None and not checked(*instance).allows(answer.labels):
            raise RuntimeError("toulbar2's labelling breaks a rule: the two solved different problems")
        if not answer.proven:
            matched.append(result.score > answer.score - TIE)
        else:
            if result.score > answer.score + TIE:
                raise RuntimeError("the search beat toulbar2's proven optimum: the two solved different problems")
            shortfall = answer.score - result.score
            gaps.append(shortfall / abs(answer.score) if shortfall > TIE else 0)
            misses += [f"{result.score:.2f} for {answer.score:.2f}"] * (shortfall > TIE)
    each, peer = float(seconds[: len(exact)].mean()), spent / len(exact)
    figures: dict[str, float | str] = {"problems": len(exact), "times faster": peer / each}
    if gaps:
        figures |= {"% of proven optima": 100 * gaps.count(0) / len(gaps), "mean gap, %": 100 * float(np.mean(gaps))}
    if misses:  # a gap is a share of the optimum's score, which can be near 0 however much is at stake
        figures["misses"] = "; ".join(misses[:5])
    if matched:
        figures["as good where unproven"] = f"{sum(matched)} of {len(matched)}"
    return [Row(work, "sceneparse", each, compiling, figures), Row(work, "toulbar2", peer, None, {"proven": len(gaps)})]


def large_rows(instance: Instance) -> list[Row]:
    """For a graph too large to prove anything of, the peer is iterated conditional modes."""
    work = f"default search, {_size([instance])}, {instance.forbidden.mean():.0%} of triples forbidden"
    (result,), seconds, compiling = _timed([instance], crf.Settings())
    inputs, began = checked(*instance), time.perf_counter()
    labels = conditional_modes(inputs)
    spent = time.perf_counter() - began
    if not inputs.allows(labels):
        raise RuntimeError("iterated conditional modes broke a rule: the two solved different problems")
    return [
        Row(work, "sceneparse", float(seconds[0]), compiling, {"score": result.score}),
        Row(work, "NumPy ICM", spent, None, {"score": inputs.score(labels)}),
    ]


def paper_rows(instances: Sequence[Instance], settings: crf.Settings, budget: float) -> list[Row]:
    """NumPy is handed its repaired starts free of charge, and runs as many problems as fit in about `budget`."""
    work = f"paper's search, beam {settings.width}, {settings.starts} starts, {_size(instances)}"
    results, seconds, compiling = _timed(instances, settings)
    scores, spent = [], 0.0
    for instance, result in zip(instances, results, strict=True):
        inputs = checked(*instance)
        starts = np.asarray(_starts(crf.make_problem(*instance), settings.starts))[:, : len(inputs.unary)]
        began = time.perf_counter()
        labels = numpy_search(inputs, starts, settings)
        spent += time.perf_counter() - began
        scores.append(inputs.score(labels))
        # The two draw different random moves, so they agree only to within a part of what the search gains.
        gained = max(scores[-1], result.score) - min(map(inputs.score, starts))
        if not inputs.allows(labels) or abs(scores[-1] - result.score) > gained / 2 + TIE:
            raise RuntimeError(f"the paper's search reached {result.score:.4g}, but {scores[-1]:.4g} in NumPy")
        if spent > budget:
            break
    shared = len(scores)
    ours: dict[str, float | str] = {
        "problems": len(instances),
        "times faster on NumPy's": spent / float(seconds[:shared].sum()),
        "score on those": float(np.mean([result.score for result in results[:shared]])),
    }
    return [
        Row(work, "sceneparse", float(seconds.mean()), compiling, ours),
        Row(work, "NumPy", spent / shared, None, {"problems": shared, "score": float(np.mean(scores))}),
    ]


@jax.jit(static_argnums=1)
def _starts(problem: crf.Problem, count: int) -> jax.Array:
    return repaired_starts(jax.random.key(0), problem, likeliest_labellings(problem.likelihood, count))


def _timed(instances: Sequence[Instance], settings: crf.Settings) -> tuple[list[crf.Result], np.ndarray, float]:
    """The results, each one's seconds, and the seconds that first calls of each shape took beyond that."""
    results, seconds = [], []
    by_shape: dict[tuple[int, ...], list[float]] = {}
    for instance in instances:
        shape = crf.make_problem(*instance).unary.shape
        for _ in range(1 if shape in by_shape else 2):
            began = time.perf_counter()
            result = crf.solve(*instance, settings=settings)
            by_shape.setdefault(shape, []).append(time.perf_counter() - began)
        if not result.feasible:
            raise RuntimeError(f"the {settings.solver} search broke a rule, though one class everywhere breaks none")
        results.append(result)
        seconds.append(by_shape[shape][-1])
    return results, np.array(seconds), sum(max(calls[0] - calls[1], 0) for calls in by_shape.values())


def _size(instances: Sequence[Instance]) -> str:
    regions, classes = np.mean([instance.unary.shape for instance in instances], axis=0)
    return f"{regions:.0f} regions, {classes:.0f} classes"
