"""Products that a ranking or a rule check depends on. Accelerators round them by default."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """`a @ b` in full float32."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)
