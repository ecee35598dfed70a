"""The baselines of Roy and Todorovic (2014) that are not forms of their beam search."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from sceneparse_jax.crf.components import admits_class, connected, gain_of_class, lay_out
from sceneparse_jax.crf.problem import RELATIONS_PER_WORD, Problem
from sceneparse_jax.crf.settings import Settings
from sceneparse_jax.crf.starts import repair
from sceneparse_jax.precision import dot


def swendsen_wang(key: Key[Array, ""], problem: Problem, settings: Settings) -> Int[Array, " N"]:
    """B1: one Metropolis chain that gives the paper's sets a random class. Returns the best state that it visits."""
    layout = lay_out(problem)
    classes = jnp.cumsum((problem.unary > -jnp.inf).any(axis=0, where=problem.real[:, None]))

    def step(carry: tuple[Array, Array, Array], draws: Array) -> tuple[tuple[Array, Array, Array], None]:
        labels, best, behind = carry
        seed = (draws[0] * problem.real.sum()).astype(jnp.int32)[None]
        old, new = labels[seed], (classes > draws[1] * classes[-1]).argmax().astype(jnp.int32)[None]
        chosen = connected(layout, seed, (labels == old) & (layout.levels[seed] >= draws[2]))
        gain = gain_of_class(problem, labels[None], chosen, old, new)[0]
        child = jnp.where(chosen[0], new, labels)
        likely = gain > settings.temperature * jnp.log(draws[3])
        accepted = jax.lax.cond(
            likely, lambda: admits_class(problem, child, chosen[0], new[0]), lambda: jnp.bool_(False)
        )
        labels, behind = jnp.where(accepted, child, labels), jnp.where(accepted, behind - gain, behind)
        return (labels, jnp.where(behind < 0, labels, best), jnp.maximum(behind, 0)), None

    start = repair(problem, problem.start)
    draws = jax.random.uniform(key, (settings.steps, 4), jnp.float32)
    return jax.lax.scan(step, (start, start, jnp.float32(0)), draws)[0][1]


def relaxed(problem: Problem, settings: Settings) -> Int[Array, " N"]:
    """B3: projected gradient on xᵀ(Φ - γM)x, with each region's x on the simplex, then rounding. May break rules."""
    from optax.projections import projection_simplex  # slow to import, and no other solver needs it

    allowed = problem.unary > -jnp.inf
    unary = jnp.where(allowed, problem.unary, 0)
    row_sums = jnp.abs(unary).max(axis=1) + problem.strength
    penalty = row_sums.max()
    step_size = problem.real.sum() / jnp.maximum(row_sums.sum(), 1e-30)

    def curvature(x: Float[Array, "N K"]) -> Float[Array, "N K"]:
        return dot(problem.affinity, x) - penalty * _conflicts(problem, x)

    def step(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        x, gradient = carry
        aim = jnp.where(allowed, x + step_size * gradient, -jnp.inf)
        # Entries more than 1 below the largest project to 0 whatever they are, so clipping them is exact.
        aim = jnp.maximum(jnp.nan_to_num(aim - aim.max(axis=1, keepdims=True), nan=-2), -2)
        direction = jax.vmap(projection_simplex)(aim) - x
        bend = curvature(direction)
        rise, fall = (gradient * direction).sum(), -(bend * direction).sum()
        length = jnp.where(fall > 0, jnp.clip(rise / fall, 0, 1), 1)  # the exact best along a quadratic
        return x + length * direction, gradient + length * bend

    x = jnp.nan_to_num(jax.nn.softmax(problem.unary, axis=1))
    x, _ = jax.lax.fori_loop(0, settings.iterations, step, (x, unary + curvature(x)))
    return jnp.where(allowed, x, -1).argmax(axis=1).astype(jnp.int32)


def _conflicts(problem: Problem, x: Float[Array, "N K"]) -> Float[Array, "N K"]:
    """Mx, as two small products for each relation that has a rule."""
    words = jnp.bitwise_or.reduce(problem.forbidden.reshape(len(problem.forbidden), -1), axis=1)

    def add(index: Array, total: Array) -> Array:
        word, bit = index // RELATIONS_PER_WORD, (index % RELATIONS_PER_WORD).astype(jnp.uint32)
        relation = (problem.relations[word] >> bit & 1).astype(jnp.float32)
        forbidden = (problem.forbidden[word] >> bit & 1).astype(jnp.float32)
        return total + dot(relation, dot(x, forbidden.T)) + dot(relation.T, dot(x, forbidden))

    count = jax.lax.population_count(words).sum().astype(jnp.int32) // 2
    return jax.lax.fori_loop(0, count, add, jnp.zeros_like(x))
