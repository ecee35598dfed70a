"""Untuned `refine` beside pydensecrf2, on the same scores: weak ones of three kinds, and strong ones."""

import functools
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sceneparse_jax.bench import densecrf
from sceneparse_jax.bench.table import Row
from sceneparse_jax.config import get_config
from sceneparse_jax.data import Dataset, Image, Mask, for_display, generate_scenes, training_split
from sceneparse_jax.features.descriptors import choose_descriptor
from sceneparse_jax.features.grid import fit_to_grid, grid_shape
from sceneparse_jax.metrics import Metrics, confusion_matrix
from sceneparse_jax.pipeline.refine import refine
from sceneparse_jax.regions import enlarge, resize_nearest, shrink

_PIXELS = 640 * 480  # the peer takes seconds on anything larger
_MILD = densecrf.Weights(bilateral=4, reach=30)

Labelled = tuple[Image, Mask]


def run(data: Dataset | None, quick: bool) -> list[Row]:
    """Seconds per image. The scores are logistic regressions fitted here: on colour, and on a recipe's features."""
    recipe = "classic" if data is None or quick else "default"
    if data is None:
        data = generate_scenes(12, 0, (48, 64)) if quick else generate_scenes(40, 0, (240, 320))
    train, held_out = (_read(part, 6 if quick else 30) for part in training_split(data, 0.4, 0))
    descriptor = choose_descriptor(get_config(recipe).features, np.array([train[0][1].shape]))
    k, rows = len(data.classes), []
    contenders: dict[str, Callable[[Image, np.ndarray], np.ndarray]] = {
        "scores alone": lambda image, scores: enlarge(scores, image.shape).argmax(0),
        "sceneparse": lambda image, scores: refine(image, scores, layout="hwk", kind="logits").labels,
        "pydensecrf2, its example's weights": densecrf.dense_crf,
        "pydensecrf2, milder weights": functools.partial(densecrf.dense_crf, weights=_MILD),
    }
    weak, strong = _fit(_color_cells, train, k), _fit(descriptor.describe, train, k)
    random = np.random.default_rng(0)
    scorers: dict[str, Callable[[Image], np.ndarray]] = {
        "weak": weak,
        "noisy": lambda image: _overconfident(strong(image), random),
        "blurry": lambda image: gaussian_filter(strong(image), (1.5, 1.5, 0)),
        "strong": strong,
    }
    for quality, scorer in scorers.items():
        cases = [(image, scorer(image), mask) for image, mask in held_out]
        for name, label in contenders.items():
            work = f"refine, {quality} scores, {len(cases)} images"
            missing = name.startswith("pydensecrf2") and not densecrf.installed()
            rows.append(Row(work, name, None, None, {}) if missing else _measure(work, name, label, cases))
    return rows


def _read(data: Dataset, most: int) -> list[Labelled]:
    pairs = (example.read() for example in data.examples[:: math.ceil(len(data) / most)])
    return [(small := shrink(for_display(image), _PIXELS), resize_nearest(mask, small.shape)) for image, mask in pairs]


def _color_cells(image: Image) -> np.ndarray:
    color = fit_to_grid(image, grid_shape(image.shape, 1200), 1) / 255
    return np.dstack([color, color**2, *np.indices(color.shape[:2]) / len(color)])


def _overconfident(log_probs: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Returns the scores with noise added to each cell, at a third of their temperature."""
    return 3 * (log_probs + 1.5 * random.standard_normal(log_probs.shape, np.float32))


def _fit(cells: Callable[[Image], np.ndarray], train: list[Labelled], classes: int) -> Callable[[Image], np.ndarray]:
    grids = [(cells(image), mask) for image, mask in train]
    features = np.concatenate([grid.reshape(-1, grid.shape[2])[::3] for grid, _ in grids], dtype=np.float32)
    labels = np.concatenate([resize_nearest(mask, grid.shape).ravel()[::3] for grid, mask in grids])
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, tol=1e-3, max_iter=500))
    model.fit(features[labels >= 0], labels[labels >= 0])

    def scorer(image: Image) -> np.ndarray:
        grid = cells(image).astype(np.float32)
        probabilities = np.full((grid[..., 0].size, classes), 1e-9, np.float32)
        probabilities[:, model.classes_] += model.predict_proba(grid.reshape(-1, grid.shape[2]))
        return np.log(probabilities).reshape(*grid.shape[:2], classes)

    return scorer


def _measure(work: str, name: str, label: Callable, cases: Sequence[tuple[Image, np.ndarray, Mask]]) -> Row:
    """Two passes: the first pays for compiling. The methods differ, so accuracy stands in for a check of agreement."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        found = [label(image, scores) for image, scores, _ in cases]
        seconds.append(time.perf_counter() - start)
    pairs = zip(found, cases, strict=True)
    metrics = Metrics(np.sum([confusion_matrix(mask, labels, s.shape[2]) for labels, (_, s, mask) in pairs], axis=0))
    compiling = max(seconds[0] - seconds[1], 0) if name == "sceneparse" else None
    figures: dict[str, float | str] = {"pixel accuracy": metrics.pixel_accuracy, "mean IoU": metrics.mean_iou}
    return Row(work, name, seconds[1] / len(cases), compiling, figures)
