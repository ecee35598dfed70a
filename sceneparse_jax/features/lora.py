"""Low-rank adaptation (Hu et al., 2022) of the queries and values in the later half of DINOv2's blocks."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sceneparse_jax.features import dinov2
from sceneparse_jax.features.dinov2 import Backbone, Weights

RANK = 8
_ADAPTED = ("query", "value")


def init(seed: int, backbone: Backbone) -> Weights:
    """Returns adapters that change nothing yet. Each is a stack, with one matrix for each adapted block."""
    random, blocks, width = np.random.default_rng(seed), len(backbone.blocks) // 2, backbone.stem["cls_token"].shape[-1]
    adapters = {}
    for part in _ADAPTED:
        adapters[f"{part}.down"] = jnp.asarray(random.normal(0, width**-0.5, (blocks, width, RANK)), jnp.float32)
        adapters[f"{part}.up"] = jnp.zeros((blocks, RANK, width), jnp.float32)
    return adapters


def adapted(backbone: Backbone, adapters: Weights) -> Backbone:
    """Returns the backbone with the adapters added to its weights. It works under `grad`."""
    blocks = [dict(block) for block in backbone.blocks]
    for part in _ADAPTED:
        changes = adapters[f"{part}.down"] @ adapters[f"{part}.up"]
        for block, change in zip(blocks[-len(changes) :], changes, strict=True):
            block[f"attention.attention.{part}.weight"] += change
    return backbone._replace(blocks=tuple(blocks))


def as_patches(image: np.ndarray) -> Float[np.ndarray, "rows columns values"]:
    """Returns each patch's pixels as one vector, so that an image can stand where its tokens will."""
    rows, columns = (side // dinov2.PATCH for side in image.shape[:2])
    patches = image.reshape(rows, dinov2.PATCH, columns, -1).swapaxes(1, 2)
    return patches.reshape(rows, columns, -1).astype(np.float16)


def tokens_of_patches(backbone: Backbone, patches: Float[Array, "B rows columns values"]) -> Array:
    """Returns the tokens of images that `as_patches` cut up."""
    count, rows, columns, _ = patches.shape
    images = patches.reshape(count, rows, columns, dinov2.PATCH, -1).swapaxes(2, 3).astype(jnp.float32)
    return jax.vmap(lambda image: dinov2.token_grid(backbone, image.reshape(rows * dinov2.PATCH, -1, 3)))(images)
