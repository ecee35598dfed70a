"""The decoder, from arrays to labels, on five bands of floats in which only the last shows a line two pixels wide."""

import logging

import numpy as np
import pytest
from twins import vit
from twins.discs import NAMES, discs

import sceneparse_jax as sp
from sceneparse_jax.config import override
from sceneparse_jax.features import dinov2, lora
from sceneparse_jax.scorers.decoder import backbone_tuning, predict

pytestmark = pytest.mark.slow

LINE = len(NAMES)
SMALL = {"scorer.min_steps": 150, "regions.count": 24, "gradient.steps": 6, "pso.iterations": 0}


def scene(seed):
    (image, mask), (y, x) = discs(seed), np.mgrid[:96, :128]
    random = np.random.default_rng(seed)
    mask[np.abs(y - random.uniform(20, 76) - random.uniform(-0.3, 0.3) * (x - 64)) < 1] = LINE
    extra = random.normal(900, 20, (96, 128, 2)) + np.dstack([0 * mask, 400 * (mask == LINE)])
    return np.dstack([image * 10.0, extra]).astype(np.float32), mask


def iou(labels, mask, label):
    return ((labels == label) & (mask == label)).sum() / ((labels == label) | (mask == label)).sum()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, (images, masks) = tmp_path_factory.mktemp("pixels"), zip(*map(scene, range(8)), strict=True)
    images[0][:9, :9] = np.nan
    config = override(sp.get_config("classic:quick"), SMALL)
    sp.fit(sp.from_arrays(images, masks, [*NAMES, "line"]), config, workdir=folder)
    return sp.load(folder)


def test_a_thin_line_in_one_band_is_found_and_no_later_stage_loses_it(model):
    image, mask = scene(100)
    result = sp.parse(model, image)
    assert min(iou(result.labels, mask, label) for label in range(LINE + 1)) > 0.85
    assert model.sharpening == 0 and not any(model.smoothing)
    assert (result.labels == result.scorer_labels).mean() > 0.999


def test_pixels_with_no_data_are_unknown_in_the_mask(model):
    image, mask = scene(101)
    image[:, :20] = np.nan
    found = sp.parse(model, image).mask
    assert (found[:, :20] == -1).all()
    assert (found == mask)[:, 20:].mean() > 0.97


def test_other_bands_are_refused_by_name(model):
    with pytest.raises(sp.InputError, match=r"3 bands.*5"):
        sp.parse(model, discs(0)[0])


def test_a_wider_field_is_warned_of_and_then_scored_in_tiles_and_strips(model, caplog, monkeypatch):
    image, mask = (
        np.vstack([np.hstack([scene(9 + 3 * r + c)[k] for c in range(3)]) for r in range(3)]) for k in (0, 1)
    )
    with caplog.at_level(logging.WARNING):
        sp.parse(model, image)
    assert "--scale 1" in caplog.text

    whole = sp.parse(model, image, scale=1).labels
    assert iou(whole, mask, LINE) > 0.8
    monkeypatch.setattr(predict, "STRIP_VALUES", 8000)
    assert (sp.parse(model, image, scale=1).labels == whole).mean() > 0.9999


@pytest.mark.parametrize("scale", [0, "big", float("nan")])
def test_a_bad_scale_is_refused(model, scale):
    with pytest.raises(sp.InputError, match="scale"):
        sp.parse(model, scene(0)[0], scale=scale)


@pytest.mark.parametrize(("shape", "scale"), [((1, 1), "fit"), ((1, 1), 1), ((5, 300), 1)])
def test_any_size_is_scored(model, shape, scale):
    result = sp.parse(model, np.full((*shape, 5), 900, np.float32), scale=scale)
    assert result.labels.shape == shape and np.isfinite(result.scores).all()


def test_a_tuned_backbone_is_saved_and_is_used(tiny_data, brief_config, tmp_path):
    weights = str(vit.write_checkpoint(tmp_path / "weights"))
    changes = {"features.kind": "dinov2", "features.backbone": weights, "features.tuning_steps": 4}
    trained = sp.fit(sp.load_dataset(tiny_data), override(brief_config, changes), workdir=tmp_path / "run")
    loaded, image = sp.load(tmp_path / "run"), sp.load_dataset(tiny_data).examples[0].read()[0]
    np.testing.assert_array_equal(sp.parse(loaded, image).scores, sp.parse(trained, image).scores)

    frozen = dinov2.load(weights)
    tuned = lora.adapted(frozen, backbone_tuning.adapters_of(loaded.scorer.params))
    tokens = dinov2.tokens(tuned, vit.picture())
    assert not np.array_equal(tokens, dinov2.tokens(frozen, vit.picture()))
    np.testing.assert_array_equal(loaded.scorer._describe(vit.picture(), (3, 7)), tokens)
