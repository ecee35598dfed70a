"""Learning from strokes and from unlabelled images."""

import dataclasses

import jax
import numpy as np
import pytest
from twins.spatial import breaks

import sceneparse_jax as sp
from sceneparse_jax.config import override
from sceneparse_jax.models.plan import make_plan
from sceneparse_jax.models.self_training import pseudo_labelled, train_scorer
from sceneparse_jax.runtime.run import Run, read_history
from sceneparse_jax.scorers.decoder import loss, stages

SCENES = sp.generate_scenes(14, seed=0, size=(48, 64))
IMAGES, MASKS = zip(*(example.read() for example in SCENES.examples), strict=True)
STROKES = [np.where(np.arange(64) % 16 == 5, mask, -1) for mask in MASKS]
RULES = (sp.Rule("sky", "below", "grass"),)


def with_masks(masks):
    return sp.from_arrays(IMAGES, [*masks, *[None] * (len(IMAGES) - len(masks))], SCENES.classes)


def test_the_loss_that_spreads_strokes_is_a_sum_over_pairs_of_pixels():
    random = np.random.default_rng(0)
    probabilities, pixels = random.dirichlet([1, 1, 1], (6, 7)), random.normal(0, 0.4, (6, 7, 2))
    means = []
    for down, right in loss.OFFSETS:
        pairs = [((y, x), (y + down, x + right)) for y, x in np.ndindex(6, 7) if y + down < 6 and 0 <= x + right < 7]
        alike = [np.exp(-np.mean((pixels[a] - pixels[b]) ** 2) / 2 / loss.LIKENESS**2) for a, b in pairs]
        means.append(np.mean(np.multiply(alike, [1 - probabilities[a] @ probabilities[b] for a, b in pairs])))
    planes = (jax.numpy.moveaxis(each, -1, 0)[None] for each in (probabilities, pixels))
    assert loss._disagreement(*planes) == pytest.approx(np.mean(means), rel=1e-4)


def test_unlabelled_images_and_the_rules_are_part_of_a_run_only_if_it_learns_from_them(tiny_config):
    data, on = with_masks(MASKS[:5]), override(tiny_config, {"scorer.self_training": 0.5})
    off, alone = override(on, {"scorer.self_training": 0}), dataclasses.replace(data, unlabelled=())
    assert make_plan(data, off).run_key == make_plan(alone, off).run_key
    assert make_plan(data, on).run_key != make_plan(alone, on).run_key
    assert make_plan(alone, on, RULES).preparation_key == make_plan(alone, on).preparation_key
    assert make_plan(data, on, RULES).preparation_key != make_plan(data, on).preparation_key


@pytest.mark.slow
def test_pseudo_labels_keep_the_rules(tiny_run):
    model, upside_down = sp.load(tiny_run), [image[::-1] for image in IMAGES[:3]]
    examples = sp.from_arrays([IMAGES[0], *upside_down], [MASKS[0], None, None, None]).unlabelled
    rules = tuple(sp.Rule("sky", "touching", name) for name in model.classes.names[1:3])

    def breaking(held):
        masks = [read()[1] for read in pseudo_labelled(examples, model.classes, held, model.scorer)]
        assert all(mask.min() >= 0 for mask in masks)
        return [rule for rule in rules for mask in masks if breaks(mask, rule, model.classes.names)]

    assert breaking(()) and not breaking(rules)


@pytest.mark.slow
def test_strokes_and_unlabelled_images_give_whole_labels(tiny_config, tmp_path):
    config = override(tiny_config, {"scorer.self_training": 1})
    model = sp.fit(with_masks(STROKES[:8]), config, rules=RULES, workdir=tmp_path)
    assert "strokes" in model.choices() and "own labels for 6 images" in model.choices()
    assert "self-training" in {line["stage"] for line in read_history(tmp_path)}
    assert sp.evaluate(model, sp.generate_scenes(6, seed=1, size=(48, 64))).pixel_accuracy > 0.8
    assert sp.load(tmp_path).calibration == model.calibration != type(model.calibration)()


@pytest.mark.slow
@pytest.mark.parametrize(("ious", "widened"), [([0.9, 0.89], True), ([0.9, 0.8], False)])
def test_wider_strokes_are_trained_on_unless_they_cost_on_held_out_strokes(brief_config, monkeypatch, ious, widened):
    found, shares, draw = iter(ious), [], stages.Stages._batch

    def batch(*arguments, **named):
        drawn = draw(*arguments, **named)
        assert drawn.masks.min() >= -1
        shares.append((drawn.masks >= 0).mean())
        return drawn

    monkeypatch.setattr(stages, "held_out_iou", lambda *_: next(found))
    monkeypatch.setattr(stages.Stages, "_batch", batch)
    config = override(brief_config, {"validation_fraction": 0.3})
    scorer = train_scorer(make_plan(with_masks(STROKES), config), Run()).scorer
    assert scorer.plan.widened == widened and (np.mean(shares[-8:]) > 0.2) == widened
