"""The greedy parse: merge the best pair of neighbours until one node is left."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from sceneparse_jax.rnn.graph import UNKNOWN, Graph
from sceneparse_jax.rnn.layers import Params, cue_score, dot, prior_mass, traits

NO_NODE = -1
_MIXED = -2


class Tree(NamedTuple):
    """Merge m makes node N + m. Nodes below N are the regions."""

    children: Int[Array, "N-1 2"]  # NO_NODE past the last real merge
    vectors: Float[Array, "N-1 H"]
    mistakes: Int[Array, ""]


def greedy_tree(params: Params, graph: Graph, leaves: Float[Array, "N H"], penalty: ArrayLike | None = None) -> Tree:
    n, h = leaves.shape
    p, lv = jax.lax.stop_gradient((params, leaves))
    bias = jnp.concatenate([p.merge_bias, jnp.zeros(h)])
    factors = lambda v: jnp.exp(-jnp.clip(dot(v, p.merge) + bias, -40, 40))
    f = factors(lv)
    u, v = graph.edges.T
    sc = lambda a, b: (p.score / (1 + a * b)).sum(-1)
    s1, s2 = sc(f[u, :h], f[v, h:]), sc(f[v, :h], f[u, h:])
    u, v, s = jnp.where(s1 >= s2, u, v), jnp.where(s1 >= s2, v, u), jnp.maximum(s1, s2)
    mass = prior_mass(graph)
    if p.cues.size:
        s += cue_score(p.cues, traits(mass[u]), traits(mass[v]))
    label = jnp.where(graph.counts.sum(-1) > 0, graph.counts.argmax(-1), UNKNOWN)

    def body(c, m):
        u, v, s, f, mass, label, node, mistakes = c
        alive = u != v
        lu, lw = label[u], label[v]
        same = (lu == lw) & (lu >= 0)
        wrong = ~same & (lu != UNKNOWN) & (lw != UNKNOWN) & jnp.any(same & alive)
        e = jnp.argmax(jnp.where(alive, s + jnp.where(wrong, 0.0 if penalty is None else penalty, 0), -jnp.inf))
        a, b = u[e], v[e]
        vec = 1 / (1 + f[a, :h] * f[b, h:])
        new = factors(vec)
        row = sc(new[:h], f[:, h:])
        if p.cues.size:
            mass = mass.at[a].add(mass[b])
            row += cue_score(p.cues, traits(mass[a]), traits(mass))
        tu, tv = (u == a) | (u == b), (v == a) | (v == b)
        u, v = jnp.where(tu | tv, a, u), jnp.where(tu & tv, a, jnp.where(tv, u, v))
        s = jnp.where(tu | tv, row[v], s)
        la, lb = label[a], label[b]
        label = label.at[a].set(jnp.where((la == lb) | (lb == UNKNOWN), la, jnp.where(la == UNKNOWN, lb, _MIXED)))
        real = m < graph.size - 1
        kids = jnp.where(real, jnp.stack([node[a], node[b]]), NO_NODE)
        return (u, v, s, f.at[a].set(new), mass, label, node.at[a].set(n + m), mistakes + (wrong[e] & real)), (
            kids,
            vec * real,
        )

    c, (kids, vecs) = jax.lax.scan(body, (u, v, s, f, mass, label, jnp.arange(n), jnp.int32(0)), jnp.arange(n - 1))
    return Tree(kids, vecs, c[-1])
