"""Another network's scores, in whatever form it gives them, as log-probabilities `[h, w, K]`."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped

from sceneparse_jax.errors import InputError
from sceneparse_jax.limits import MAX_CLASSES

LAYOUTS = ("hwk", "khw")
KINDS = ("probabilities", "logits")


def channels_last(
    scores: Any, image_shape: tuple[int, ...], classes: int | None, layout: str | None
) -> tuple[Shaped[np.ndarray, "h w C"], str]:
    """A view of an array or of a `.npy` file with the classes last, and a name for it in messages."""
    source = str(scores) if isinstance(scores, str | os.PathLike) else "the scores"
    array = _read(Path(scores)) if isinstance(scores, str | os.PathLike) else np.asarray(scores)
    if layout not in (None, *LAYOUTS):
        raise InputError(f"layout {layout!r} is unknown: choose one of {', '.join(LAYOUTS)}")
    about = f"{source}: {array.dtype} {list(array.shape)}"
    if array.ndim == 4 and len(array) == 1:  # a batch of one
        array = array[0]
    if array.ndim not in (2, 3) or not array.size or not np.can_cast(array.dtype, np.float64):
        raise InputError(f"{about} is not scores: give numbers of shape [H, W, K], [K, H, W] or [H, W]")
    if array.ndim == 2:
        array, layout = array[..., None], "hwk"
    views = [view for name, view in (("hwk", array), ("khw", np.moveaxis(array, 0, -1))) if layout in (None, name)]
    if classes is not None:
        views = [view for view in views if view.shape[2] == classes or (view.shape[2] == 1 and classes <= 2)]
        if not views:
            raise InputError(f"{about} does not hold the {classes} classes named: name one class per channel")
    height, width = image_shape[:2]
    for clue in (
        lambda view: view.shape[:2] == (height, width),
        lambda view: view.shape[2] > 1 and _sums_to_one(_sample(view)),
        lambda view: view.shape[0] == view.shape[1] or _in_proportion(view.shape, height, width),
    ):
        views = [view for view in views if clue(view)] or views
    if len(views) > 1 and array.size > 1:
        raise InputError(f"{about} could be [H, W, K] or [K, H, W]: say which with --layout hwk or --layout khw")
    view = views[0]
    if view.shape[2] > MAX_CLASSES:
        raise InputError(f"{about} has {view.shape[2]} classes, over the limit of {MAX_CLASSES}: check --layout")
    turned = _in_proportion(view.shape, width, height) and not _in_proportion(view.shape, height, width)
    if turned and view.shape[0] != view.shape[1]:
        raise InputError(
            f"{about} lies on its side against the image, which is {width} wide and {height} high once its "
            "EXIF rotation is applied: give the network the upright image, or resize the scores to its proportions"
        )
    return view, source


def settle_kind(scores: Shaped[np.ndarray, "h w C"], source: str, kind: str | None) -> str:
    """Checks the values of the scores, and returns which of `KINDS` they are."""
    if kind not in (None, *KINDS):
        raise InputError(f"kind {kind!r} is unknown: choose one of {', '.join(KINDS)}")
    low, high = float(scores.min()), float(scores.max())
    if np.isnan(low) or high == np.inf:
        raise InputError(f"{source}: holds {'NaN' if np.isnan(low) else 'infinity'}; save finite scores, in float32")
    single = scores.shape[2] == 1
    if single and high > 1 and scores.dtype.kind in "iu":
        raise InputError(f"{source}: holds whole numbers up to {high:g}, like a mask; give scores, as floats")
    kind = kind or _kind(_sample(scores), low, high, source)
    if kind == "probabilities" and (low < -0.25 or (single and high > 1.25)):  # bicubic resizing overshoots by less
        raise InputError(f"{source}: runs from {low:g} to {high:g}, so it is not probabilities; scale it to 0-1")
    return kind


def as_log_probs(scores: Shaped[np.ndarray, "h w C"], kind: str) -> Float[np.ndarray, "h w K"]:
    """Returns log-probabilities, up to a constant per pixel. One channel becomes background and foreground."""
    values, single = scores.astype(np.float32, copy=False), scores.shape[2] == 1
    if kind == "logits":
        values = values.clip(-1e30)
        return np.dstack([np.zeros_like(values), values]) if single else values
    return np.log((np.dstack([1 - values, values]) if single else values).clip(1e-12))


def _read(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the scores ({error.strerror})") from None
    except ValueError as error:
        raise InputError(f"{path}: not a whole .npy array of numbers ({error}); save it with numpy.save") from None


def _kind(sample: Float[np.ndarray, "P C"], low: float, high: float, source: str) -> str:
    totals = sample.sum(1)[sample.any(1)]  # tools leave pixels without data at 0
    if sample.shape[1] == 1:
        probabilities = low >= -0.25 and high <= 1.25 and (low >= 0 or high > 0.5)
    else:  # in 0-1, per cent or bytes
        probabilities = low >= -0.25 and any(np.allclose(totals, whole, rtol=0.05) for whole in (1, 100, 255))
    if probabilities:
        return "probabilities"
    if low >= 0 and (sample.shape[1] == 1 or high <= 1):
        raise InputError(
            f"{source}: runs from {low:g} to {high:g}, which fits neither probabilities that sum to 1 nor usual "
            "logits; say which it is with --kind probabilities or --kind logits"
        )
    return "logits"


def _sample(scores: Shaped[np.ndarray, "h w C"]) -> Float[np.ndarray, "P C"]:
    rows, columns, channels = scores.shape
    return scores[:: rows // 16 + 1, :: columns // 16 + 1].reshape(-1, channels).astype(np.float32)


def _sums_to_one(sample: Float[np.ndarray, "P C"]) -> bool:
    """As probabilities or as log-probabilities."""
    with np.errstate(over="ignore", invalid="ignore"):
        return any(np.allclose(values.sum(1), 1, atol=0.02) for values in (sample, np.exp(sample)))


def _in_proportion(shape: tuple[int, ...], height: int, width: int) -> bool:
    """Whether one scale takes the image to `shape`, rounding up or down."""
    return abs(shape[0] * width - shape[1] * height) < max(height, width)
