"""Every kernel lowers for CUDA and TPU. That needs no such device, and shows nothing of how it runs on one."""

import functools
import importlib
import pkgutil
import re

import jax
import numpy as np
import pytest
from jax.tree_util import Partial
from twins import discs, vit

import sceneparse_jax
from sceneparse_jax import crf, rnn, training
from sceneparse_jax.config import resolve
from sceneparse_jax.decide import mean_field
from sceneparse_jax.features import classic, context, dinov2, textons, texture
from sceneparse_jax.models import crf_weights, network_training, objectives
from sceneparse_jax.models.graphs import Graphs
from sceneparse_jax.pipeline import fit
from sceneparse_jax.regions import Sharpening, sharpening
from sceneparse_jax.runtime.devices import device_mesh
from sceneparse_jax.scorers import boost, head, textonboost, unaries
from sceneparse_jax.scorers.decoder import backbone_tuning, loss, network, optimiser, predict
from sceneparse_jax.scorers.decoder.plan import Limits, choose_plan

pytestmark = pytest.mark.slow


def floats(*shape):
    return np.ones(shape, np.float32)


def ints(*shape):
    return np.zeros(shape, np.int32)


def image_kernels(folder):
    image, backbone = vit.picture(), dinov2.load(str(vit.write_checkpoint(folder, False)))
    for kernel in (texture._describe, texture._summarise, classic._planes, unaries._responses):
        yield kernel, np.zeros((48, 64, 3), np.uint8)
    cells = jax.eval_shape(texture._describe, np.zeros((48, 64, 3), np.uint8)).shape[0]
    yield context.around_texture, floats(6, 8, cells)
    words = textons.Dictionaries(*(floats(4, size) for size in (17, 3, 9, 72, 72)))
    yield textons.counts, words, np.zeros((48, 64, 3), np.uint8)
    yield textons.in_rectangles, floats(6, 8, 20)
    yield context.around_summary, floats(6, 8, 22)
    yield context.around_tokens, floats(6, 8, 32)

    def tokens(image):
        state = dinov2._block(backbone.blocks[0], dinov2._embed(backbone.stem, image), backbone.heads)
        return dinov2._finish(backbone.stem, [state])

    yield tokens, image
    levels = [sharpening.Level(floats(3, side, side), floats(4, side, side)) for side in (8, 16)]
    yield functools.partial(sharpening._infer, settings=Sharpening()), levels


def scorer_kernels(_):
    weights = head.Head(floats(5), floats(5), floats(5, 4), floats(4), floats(4, 3), floats(3))
    yield head.log_probabilities, weights, floats(6, 5)
    yield head._moments, weights, floats(6, 5), floats(6, 3)
    trainer, layers = head._adamw(0.1, 0.1, 25), {"hidden": weights.hidden}
    batch, key = (floats(6, 5), floats(6, 5), floats(6, 3)), jax.random.key(0)
    yield one_step(
        training.Task(trainer, trainer.init(key, layers), key, Partial(head._loss, weights), lambda _: batch)
    )
    forest = boost.Forest(ints(2, 3), floats(2, 3), ints(2, 3, 2), floats(2, 3), ints(2), floats(3))
    yield boost.log_probabilities, forest, floats(6, 5)
    regression = head.Head(floats(10), floats(10), floats(10, 0), floats(0), floats(10, 3), floats(3))
    yield textonboost._layout, regression, floats(6, 8, 2), floats(6, 8, texture.SUMMARY + 1)


def decoder_kernels(folder):
    backbone, key = dinov2.load(str(vit.write_checkpoint(folder))), jax.random.key(0)
    plan = choose_plan(discs.READERS[:2], 3, Limits(altered_views=1))
    params = network.init(key, plan, 8, floats(4 * vit.WIDTH), floats(4 * vit.WIDTH))
    trainer, batches = optimiser.make_trainer(10, 0.1, 0.1), backbone_tuning.batches(plan, discs.READERS[:2], 0)
    noise = network.Noise(np.float32(0.1), np.float32(0.5))
    tuning = backbone_tuning.through_backbone(Partial(loss.loss, floats(3), noise, np.float32(2)), backbone)
    state = trainer.init(key, backbone_tuning.with_adapters(params, backbone, 0))
    yield trainer.init, key, params
    yield one_step(training.Task(trainer, state, key, tuning, batches), mesh=None)
    inputs = jax.tree.map(lambda part: part[0], batches(0).inputs)
    inputs = inputs._replace(tokens=floats(*plan.grid, 4 * vit.WIDTH))
    yield functools.partial(predict._logits, flipped=(1,)), params, inputs
    yield predict.combine, floats(3, 4, 4), floats(3, 5, 5), 5.0


def one_step(task, **changes):
    step = functools.partial(training.trainer_step, chunk=2, **{"mesh": device_mesh()} | changes)
    return step, 0, task.state, training.bind(task), task.batch(0), True


def network_kernels(_):
    graph = rnn.make_graph(floats(4, 5), floats(4, 4) > 0, floats(4), floats(4, 3), floats(4, 3))
    graphs, stacked, mesh = Graphs([graph] * 2, []), rnn.stack([graph] * 2), device_mesh()
    init = functools.partial(rnn.init, features=5, hidden=4, classes=3, guided=True, context=True)
    params = jax.tree.map(lambda x: floats(*x.shape), jax.eval_shape(init, jax.random.key(0)))
    yield init, jax.random.key(0)
    yield functools.partial(objectives.cache_logits, mesh=mesh), params, stacked
    yield objectives.quality_at_scale, jax.eval_shape(objectives.cache_logits, params, stacked), floats()
    yield objectives.solve_label_layer, params, stacked
    yield fit._fitness, network_training.network_loss(resolve({})), stacked, params
    for changes in ({}, {"gradient.method": "lbfgs", "gradient.risk": "margin"}):
        yield one_step(network_training._gradient_job(graphs, resolve(changes), params).task)
    for mode in objectives.SWARM_MODES:
        task = network_training._swarm_job(graphs, resolve({"pso.mode": mode, "pso.particles": mesh.size}), params).task
        yield one_step(task)
    units = sceneparse_jax.get_config("swarm")
    plain = rnn.comparing(rnn.init(jax.random.key(0), 5, 4, 3))
    for job in (network_training._leaf_units_job, network_training._merge_units_job):
        yield one_step(job(graphs, units, plain).task)
    lanes = jax.tree.map(lambda x: np.stack([x, x]), (task.state, training.bind(task)))
    yield functools.partial(training.lanes_step, chunks=(2, 2), mesh=mesh), 0, *lanes, (task.batch(0), None), None


def search_kernels(_):
    problem = crf.make_problem(floats(4, 3), floats(4, 4), floats(4, 4) > 0, ints(1, 4, 4) > 0, ints(1, 3, 3) > 0)
    for solver in crf.SOLVERS:
        yield functools.partial(crf.search, settings=crf.Settings(solver)), jax.random.key(0), problem
    yield crf_weights._descend, crf_weights.Terms(floats(2, 4, 3, 3), floats(2, 4, 4, 4), floats(2, 4)), floats(2, 4, 3)
    padded = mean_field.PaddedImage(ints(2, 3), floats(2, 3, 4), floats(2, 2, 4, 4), floats(2, 4, 3))
    yield mean_field._best_position, jax.random.key(0), padded, floats(3)


def export(kernel, *arguments):
    # Export refuses host callbacks, and custom calls that are not known to be portable.
    return jax.export.export(jax.jit(kernel), platforms=["cuda", "tpu"])(*arguments).mlir_module()


def jitted_functions():
    """The names of all that the package decorates with `jit`, but for the benchmarks and experiments."""
    for module in pkgutil.walk_packages(sceneparse_jax.__path__, "sceneparse_jax."):
        if module.name.split(".")[1] not in ("bench", "experiments", "configs"):
            members = vars(importlib.import_module(module.name)).values()
            yield from (
                x.__name__ for x in members if isinstance(x, jax.stages.Wrapped) and x.__module__ == module.name
            )


def test_every_kernel_lowers_for_cuda_and_tpu(tmp_path):
    lowered = set()
    for kernels in (image_kernels, scorer_kernels, decoder_kernels, network_kernels, search_kernels):
        for kernel, *arguments in kernels(tmp_path):
            program = export(kernel, *arguments)
            lowered |= set(re.findall(r"jit\((\w+)\)", program))
            if kernels is network_kernels:  # accelerators round products by default, which would change the trees
                assert all("HIGHEST" in line for line in program.splitlines() if "dot_general " in line)
    jitted = set(jitted_functions())
    assert "predict" in jitted
    assert not jitted - lowered, "add these kernels to this file"


def test_a_kernel_that_needs_the_host_is_refused():
    with pytest.raises((NotImplementedError, ValueError)):
        export(lambda x: jax.pure_callback(np.sin, x, x), floats(2))
