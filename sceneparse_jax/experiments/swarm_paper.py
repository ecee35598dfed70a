"""The experiments of Cai and Chen (2013)."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from sceneparse_jax import rnn
from sceneparse_jax.data import Example, for_display
from sceneparse_jax.experiments.budget import Budget
from sceneparse_jax.experiments.trial import Curves, Experiment, Outcome, Row, Trained, Trial
from sceneparse_jax.features.gist import gist
from sceneparse_jax.models.network_training import start_params
from sceneparse_jax.models.objectives import solve_label_layer
from sceneparse_jax.models.scene_classifier import fit_scene_classifier
from sceneparse_jax.optim import swarm as particles
from sceneparse_jax.pipeline.evaluate import evaluate
from sceneparse_jax.pipeline.fit import fit
from sceneparse_jax.pipeline.parse import parse
from sceneparse_jax.regions.appearance import ward_tree
from sceneparse_jax.runtime.parallel import thread_map
from sceneparse_jax.runtime.run import History
from sceneparse_jax.scorers.unaries import logistic_regression

SWARM, COOPERATING, LBFGS, LOGISTIC = "Swarm", "Cooperating swarms", "L-BFGS", "Logistic regression"
GRADIENT_FREE = "The config gradient_free"
POWERS, SPEEDS = (1.0, 2.0, 2.5, 3.0), (0.02, 0.08, 0.25, 1.0, 4.0)
SHOWN = 6  # images on a sheet
SWARM_BUDGET = ("particles", "iterations", "images_per_step")
_CURVE_BUDGET = ("curve_particles", "curve_iterations")


def swarm(trial: Trial, budget: Budget) -> Outcome:
    model, history, seconds = swarm_network(trial, budget)
    tiles = []
    for example in trial.test[:SHOWN]:
        image, truth = example.read()
        result = parse(model, image)
        tiles += [(f"{example.name}: truth", image, truth), ("swarm", image, result.mask)]
    return Outcome(
        {SWARM: network_row(trial, model.network, seconds)},
        [Curves("best fitness on the batch", "iteration", {SWARM: _curve(history, "best_fitness")})],
        [("Examples", trial.picture("swarm_examples", tiles, 4))],
    )


def cooperating(trial: Trial, budget: Budget) -> Outcome:
    model, history, seconds = cooperating_network(trial, budget)
    stages = itertools.groupby(history, operator.itemgetter("stage"))
    lines = {stage: _curve(list(own), "best_fitness") for stage, own in stages}
    return Outcome({COOPERATING: network_row(trial, model.network, seconds)}, [Curves("best fitness", "swarm", lines)])


def lbfgs(trial: Trial, budget: Budget) -> Outcome:
    model, history, seconds = lbfgs_network(trial, budget)
    return Outcome(
        {LBFGS: network_row(trial, model.network, seconds)},
        [Curves("fitness", "step", {LBFGS: _curve(history, "loss")})],
    )


def logistic(trial: Trial, budget: Budget) -> Outcome:
    train, test = rnn.stack(trial.prepared.train), trial.test_graphs
    known = np.asarray(train.counts).any(axis=-1)
    labels, classes = np.asarray(train.counts)[known].argmax(axis=1), len(trial.data.classes)
    weights, bias = logistic_regression(np.asarray(train.features)[known], labels, classes)
    counts = [np.asarray(graph.counts) for graph in test]
    boosted = [_unscaled(trial, graph)[:, -2 * classes : -classes].argmax(axis=1) for graph in test]
    return Outcome(
        {
            LOGISTIC: trial.accuracy(
                counts, [np.asarray(graph.features @ weights + bias).argmax(axis=1) for graph in test]
            ),
            "The boosted scores among the features": trial.accuracy(counts, boosted),
            "The best labels that these regions allow": trial.accuracy(counts, [x.argmax(axis=1) for x in counts]),
        }
    )


def gradient_free(trial: Trial, budget: Budget) -> Outcome:
    by_swarm = swarm_network(trial, budget).model
    solved = solve_label_layer(by_swarm.network, rnn.stack(trial.prepared.train))
    rows = {"Swarm, then a closed-form label layer": network_row(trial, solved)}
    for hidden in dict.fromkeys((by_swarm.config.rnn.hidden, budget.wide_hidden)):
        config = trial.config("paper_pso", {"pso.iterations": 0, "rnn.closed_form": True, "rnn.hidden": hidden})
        trained = trial.train(f"closed_form-{hidden}", config)
        rows[f"{hidden} random units and a closed-form label layer"] = network_row(
            trial, trained.model.network, trained.cpu_seconds
        )
    model = fit(trial.data, trial.config("gradient_free"), workdir=trial.folder / "gradient_free")
    rows[GRADIENT_FREE] = evaluate(model, trial.data).summary()
    if held_out := model.figures.get("stages", {}).get("search"):
        rows[GRADIENT_FREE]["validation_accuracy"] = held_out["pixel_accuracy"]
    return Outcome(rows)


def inertia(trial: Trial, budget: Budget) -> Outcome:
    outcome = _short_swarms(trial, budget, "inertia_power", {f"r = {power:g}": power for power in POWERS})
    steps, pso = np.linspace(0, budget.curve_iterations, 41), trial.config("paper_pso").pso
    lines = {}
    for name, power in zip(outcome.rows, POWERS, strict=True):
        settings = particles.Settings(
            budget.curve_iterations, inertia_start=pso.inertia_start, inertia_end=pso.inertia_end, inertia_power=power
        )
        lines[name] = list(zip(steps.tolist(), particles.inertia(steps, settings).tolist(), strict=True))
    return outcome._replace(curves=[Curves("inertia", "iteration", lines), *outcome.curves])


def speed(trial: Trial, budget: Budget) -> Outcome:
    return _short_swarms(trial, budget, "max_speed", {f"bound {bound:g}": bound for bound in SPEEDS})


def scenes(trial: Trial, budget: Budget) -> Outcome:
    seen = trial.plan.train + trial.plan.validation
    truth, known = [example.scene for example in trial.test], [example.scene for example in seen]
    if not (any(truth) and any(known)):
        return Outcome({}, note="Not run: the data names no scenes. Add a scenes.csv.")

    graphs = [*trial.prepared.train, *trial.prepared.validation, *trial.test_graphs]
    vectors: dict[str, np.ndarray] = {}
    for name, (model, *_) in {SWARM: swarm_network(trial, budget), LBFGS: lbfgs_network(trial, budget)}.items():
        nodes = (rnn.predict_one(model.network, graph).vectors for graph in graphs)
        mean, top = zip(*((np.mean(each, axis=0), each[-1]) for each in nodes), strict=True)
        vectors |= {f"{name}, mean of all nodes": np.stack(mean), f"{name}, top node": np.stack(top)}
    vectors["Gist"] = np.stack(list(thread_map(_gist, seen + trial.test, "Gist")))

    guesses = {"Always the commonest scene": [max(sorted(filter(None, known)), key=known.count)] * len(truth)}
    for name, each in vectors.items():
        guesses[name] = list(map(fit_scene_classifier(each[: len(seen)], known), each[len(seen) :]))  # type: ignore[arg-type]
    right = {name: [a == b for a, b in zip(each, truth, strict=True) if b] for name, each in guesses.items()}
    return Outcome({name: {"scene_accuracy": float(np.mean(each))} for name, each in right.items()})


def trees(trial: Trial, budget: Budget) -> Outcome:
    graphs = [graph for graph in trial.test_graphs if graph.counts.any()]
    trained = {SWARM: swarm_network, COOPERATING: cooperating_network, LBFGS: lbfgs_network}
    networks = {name: train(trial, budget).model.network for name, train in trained.items()}
    networks["The untrained network"] = start_params(trial.prepared.train[0], trial.plan.config)
    found = {name: [rnn.predict(network, graph).children for graph in graphs] for name, network in networks.items()}
    classes, noise = len(trial.data.classes), np.random.default_rng(trial.seed)
    for name, columns in {"colour": slice(3), "the boosted scores": slice(-2 * classes, -classes)}.items():
        found[f"Merged by {name}"] = [ward_children(graph, _unscaled(trial, graph)[:, columns]) for graph in graphs]
    found["Random"] = [ward_children(graph, noise.normal(size=(len(graph.area), 32))) for graph in graphs]
    coverages = {name: list(map(jax.jit(rnn.coverage), graphs, children)) for name, children in found.items()}
    return Outcome({name: {"coverage": float(np.mean(each or 0))} for name, each in coverages.items()})


def ward_children(graph: rnn.Graph, points: Any) -> np.ndarray:
    """The tree that joins neighbouring regions by Ward's criterion on their points, padded as the network's is."""
    size = int(graph.size)
    linked = np.zeros((size, size), bool)
    linked[tuple(graph.edges.T)] = True
    children = ward_tree(np.asarray(points[:size]), np.ones(size), linked | linked.T)
    return rnn.pad_tree(children, len(graph.area))


def _unscaled(trial: Trial, graph: rnn.Graph) -> np.ndarray:
    """The features in their own units. The first three are CIELAB, and the last 2K the scores here and around."""
    mean, scale, emphasis = trial.prepared.standardiser
    return np.asarray(graph.features) / (scale if emphasis is None else scale * emphasis) + mean


def _gist(example: Example) -> np.ndarray:
    return gist(for_display(example.read()[0]))


def swarm_network(trial: Trial, budget: Budget) -> Trained:
    config = trial.config("paper_pso", {f"pso.{name}": getattr(budget, name) for name in SWARM_BUDGET})
    return trial.train(f"paper_pso-{budget.particles}x{budget.iterations}x{budget.images_per_step}", config)


def cooperating_network(trial: Trial, budget: Budget) -> Trained:
    return trial.train(f"swarm-{budget.passes}", trial.config("swarm", {"pso.passes": budget.passes}))


def lbfgs_network(trial: Trial, budget: Budget) -> Trained:
    config = trial.config("paper_lbfgs", {"gradient.steps": budget.lbfgs_steps})
    return trial.train(f"paper_lbfgs-{budget.lbfgs_steps}", config)


def _short_swarms(trial: Trial, budget: Budget, setting: str, values: Mapping[str, float]) -> Outcome:
    """All see the same batches, so their fitness can be compared at each iteration."""
    rows, lines = {}, {}
    short = {"pso.particles": budget.curve_particles, "pso.iterations": budget.curve_iterations}
    for name, value in values.items():
        config = trial.config("paper_pso", short | {f"pso.{setting}": value})
        pso = config.pso
        folder = f"short-{pso.particles}x{pso.iterations}-r{pso.inertia_power:g}-v{pso.max_speed:g}"
        model, history, seconds = trial.train(folder, config)
        rows[name], lines[name] = network_row(trial, model.network, seconds), _curve(history, "best_fitness")
    return Outcome(rows, [Curves("best fitness on the batch", "iteration", lines)])


def network_row(trial: Trial, network: rnn.Params, cpu_seconds: float | None = None) -> Row:
    def accuracy(graphs: Sequence[rnn.Graph]) -> Row:
        labels = [np.argmax(rnn.predict_one(network, graph).leaf_logits, axis=1) for graph in graphs]
        return trial.accuracy([np.asarray(graph.counts[: graph.size]) for graph in graphs], labels)

    row = accuracy(trial.test_graphs)
    if validation := trial.prepared.validation:
        row["validation_accuracy"] = accuracy(validation)["pixel_accuracy"]
    return row | ({"training_seconds": cpu_seconds} if cpu_seconds else {})


def _curve(history: History, figure: str) -> list[tuple[float, float]]:
    return [(line["step"], line[figure]) for line in history if line.get(figure) is not None]


EXPERIMENTS = {
    "swarm": Experiment("The network trained by the swarm (Table 1)", swarm, SWARM_BUDGET),
    "cooperating": Experiment("The network trained by cooperating swarms", cooperating, ("passes",)),
    "lbfgs": Experiment("The network trained by L-BFGS (Table 1)", lbfgs, ("lbfgs_steps",)),
    "logistic": Experiment("Logistic regression on the same features (Table 1)", logistic),
    "gradient_free": Experiment("The network with no gradient", gradient_free, (*SWARM_BUDGET, "wide_hidden")),
    "scenes": Experiment("Scene classification", scenes, (*SWARM_BUDGET, "lbfgs_steps")),
    "trees": Experiment("How well the trees cover the true regions", trees, (*SWARM_BUDGET, "passes", "lbfgs_steps")),
    "inertia": Experiment("Inertia curves (Figure 4)", inertia, _CURVE_BUDGET),
    "speed": Experiment("The bound on the swarm's speed", speed, _CURVE_BUDGET),
}
