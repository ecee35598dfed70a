"""From an image to the inputs of the cell scorer, through a cache on disk."""

import functools
import hashlib
import threading
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from sceneparse_jax.data import Image
from sceneparse_jax.errors import InputError
from sceneparse_jax.features import context, dinov2, texture
from sceneparse_jax.features.grid import fit_to_grid, grid_shape
from sceneparse_jax.runtime import files

KINDS = ("dinov2", "texture", "bank")
CACHE_VERSION = 1  # raise it whenever a descriptor changes

TOKEN_PIXELS = 100  # of the data's own images, under one cell
CELL_RANGE = {"dinov2": (192, 1728), "texture": (192, 2700), "bank": (192, 2700)}

_loading = threading.Lock()


class Encoder(NamedTuple):
    """All that the descriptors of an image depend on, besides its pixels."""

    kind: str
    cells: int
    backbone: str = ""
    digest: str = ""  # of the backbone's weights


def choose_encoder(settings: ConfigDict, pixels: float) -> Encoder:
    """The encoder for images of typically `pixels`: larger ones get more cells, unless the settings fix them."""
    pretrained = settings.kind == "dinov2"
    fitting = np.clip(pixels / (TOKEN_PIXELS if pretrained else texture.CELL**2), *CELL_RANGE[settings.kind])
    cells = settings.cells or 12 * round((fitting / 12) ** 0.5) ** 2  # whole rows and columns at 4:3
    if not pretrained:
        return Encoder(settings.kind, cells)
    name = dinov2.resolve(settings.backbone)
    return Encoder(settings.kind, cells, name, _backbone(name).digest)


def encode(encoder: Encoder, image: Image, *, keep: bool = False) -> Float[np.ndarray, "rows columns C"]:
    """Each cell's descriptor and context."""
    add_context = {"dinov2": context.around_tokens, "texture": context.around_texture, "bank": context.around_summary}
    return np.asarray(add_context[encoder.kind](describe(encoder, image, keep=keep)))


def describe(encoder: Encoder, image: Image, *, keep: bool = False) -> Float[np.ndarray, "rows columns D"]:
    """Each cell's descriptor, from the cache if it is there. `keep` puts it there, as training does."""
    grid = grid_shape(image.shape, encoder.cells)
    canvas = fit_to_grid(image, grid, dinov2.PATCH if encoder.kind == "dinov2" else texture.CELL)
    recipe = repr((CACHE_VERSION, encoder.kind, encoder.digest, grid)).encode()
    path = files.cache_dir() / "features" / f"{hashlib.sha256(recipe + canvas.tobytes()).hexdigest()}.npy"
    try:
        cells = np.load(path)
    except (OSError, ValueError, EOFError):  # absent or damaged
        cells = np.ascontiguousarray(_compute(encoder, canvas), np.float16)
        if keep:
            with files.replacing(path) as file:
                np.save(file, cells)
    return cells


def _compute(encoder: Encoder, canvas: Image) -> np.ndarray:
    if encoder.kind == "dinov2":
        with _loading:
            backbone = _backbone(encoder.backbone)
        if backbone.digest != encoder.digest:
            raise InputError(f"{encoder.backbone} now holds other weights than the model was trained on. Train again.")
        return dinov2.tokens(backbone, canvas)
    return texture.describe_cells(canvas) if encoder.kind == "texture" else texture.summarise_cells(canvas)


_backbone = functools.lru_cache(maxsize=1)(dinov2.load)
