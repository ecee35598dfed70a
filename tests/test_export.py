"""Every kernel lowers for CUDA and TPU. That needs no such device, and shows nothing of how it runs on one."""

import functools
import importlib
import pkgutil
import re

import jax
import numpy as np
import pytest
from twins import vit

import sceneparse_jax
from sceneparse_jax import crf, optim, rnn
from sceneparse_jax.decide import tuning
from sceneparse_jax.features import classic, context, dinov2, texture
from sceneparse_jax.models import objectives as steps
from sceneparse_jax.optim import gradient, swarm
from sceneparse_jax.regions import Sharpening, sharpening
from sceneparse_jax.scorers import boost, head, unaries
from sceneparse_jax.sweep import swarms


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
    yield context.around_summary, floats(6, 8, 22)
    yield context.around_tokens, floats(6, 8, 32)

    def tokens(image):
        state = dinov2._block(backbone.blocks[0], dinov2._embed(backbone.stem, image), backbone.heads)
        return dinov2._finish(backbone.stem, [state])

    yield tokens, image
    levels = [sharpening.Level(floats(3, side, side), floats(4, side, side)) for side in (8, 16)]
    yield functools.partial(sharpening._infer, settings=Sharpening()), levels


def scorer_kernels(_):
    scorer = head.Head(floats(5), floats(5), floats(5, 4), floats(4), floats(4, 3), floats(3))
    moments, batches = head.optax.scale_by_adam().init(scorer), (floats(2, 6, 5), floats(2, 6, 3), floats(2))
    yield head.log_probabilities, scorer, floats(6, 5)
    yield head._moments, scorer, floats(6, 5), floats(6, 3)
    steps = functools.partial(head._steps, settings=head.Settings(), mesh=optim.device_mesh())
    yield steps, jax.random.key(0), scorer, moments, batches
    forest = boost.Forest(ints(2, 3), floats(2, 3), ints(2, 3, 2), floats(2, 3), ints(2), floats(3))
    yield boost.log_probabilities, forest, floats(6, 5)


def network_kernels(_):
    key, mesh, objective, settings = jax.random.key(0), optim.device_mesh(), rnn.Objective(), swarm.Settings()
    graphs = rnn.stack([rnn.make_graph(floats(4, 5), floats(4, 4) > 0, floats(4), floats(4, 3), floats(4, 3))] * 2)
    init = functools.partial(rnn.init, features=5, hidden=4, classes=3, guided=True, context=True)
    params = jax.tree.map(lambda x: floats(*x.shape), jax.eval_shape(init, key))
    seen = jax.eval_shape(steps.see, params, graphs)
    yield init, key
    yield functools.partial(steps.see, mesh=mesh), params, graphs
    yield steps.judge, seen
    yield steps.closed_form, params, graphs
    for method, risk in (("adam", "merge"), ("lbfgs", "margin")):
        schedule = steps.Schedule(method, risk, 10, 0.1, 0.2)

        def descend(key, params, graphs, schedule=schedule):
            return steps.descend(key, gradient.init(params, schedule.optimiser()), graphs, objective, schedule, mesh)

        yield descend, key, params, graphs
    for mode in steps.MODES:

        def fly(key, batch, mode=mode):
            state = swarm.init(key, *steps.MODES[mode].start(params), mesh.size)
            return steps.fly(key, state, params, batch, True, objective, settings, mode, mesh)

        yield fly, key, seen if mode == "labels" else graphs

    def fly_lanes(key, seen):
        state = swarm.init(key, *steps.MODES["labels"].start(params), 2)
        lane = state, swarms.Lane(jax.random.key_data(key), params, objective, settings)
        lanes = jax.tree.map(lambda x: jax.numpy.array([x, x]), lane)
        return swarms.fly_lanes(0, *lanes, (seen, None), None, "labels", mesh)

    yield fly_lanes, key, seen


def search_kernels(_):
    problem = crf.make_problem(floats(4, 3), floats(4, 4), floats(4, 4) > 0, ints(1, 4, 4) > 0, ints(1, 3, 3) > 0)
    for solver in crf.SOLVERS:
        yield functools.partial(crf.search, settings=crf.Settings(solver)), jax.random.key(0), problem
    rehearsal = tuning.Rehearsal(ints(2, 3), floats(2, 3, 4), floats(2, 2, 4, 4), floats(2, 4, 3))
    yield tuning._fly, jax.random.key(0), rehearsal, floats(3)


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
    for kernels in (image_kernels, scorer_kernels, network_kernels, search_kernels):
        for kernel, *arguments in kernels(tmp_path):
            lowered |= set(re.findall(r"jit\((\w+)\)", export(kernel, *arguments)))
    jitted = set(jitted_functions())
    assert "predict" in jitted
    assert not jitted - lowered, "add these kernels to this file"


def test_a_kernel_that_needs_the_host_is_refused():
    with pytest.raises((NotImplementedError, ValueError)):
        export(lambda x: jax.pure_callback(np.sin, x, x), floats(2))
