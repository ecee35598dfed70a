import json

import numpy as np
import PIL.Image
import pytest
from twins.parses import CLASSES, RULE, stripes

from sceneparse_jax.data import Dataset, Example, generate_scenes, load_dataset, write_dataset
from sceneparse_jax.errors import InputError
from sceneparse_jax.pipeline.evaluate import evaluate_parser, evaluate_predictions
from sceneparse_jax.rules import Rule


def example(name, bands, **fields):
    parse = stripes()
    return Example(name, lambda: (parse.image, np.array(bands, np.int16)[parse.regions]), **fields)


def score(*examples):
    return evaluate_parser(lambda image: stripes(), Dataset(CLASSES, examples), [Rule(*RULE)])


def test_the_figures_of_each_stage(tmp_path):
    evaluation = score(
        example("right", [0, 1, 2, 2], scene="sea side"),
        example("half", [0, 1, 0, 0], scene="city"),
        example("unknown", [-1] * 4),
    )
    evaluation.write(tmp_path)
    figures = json.loads((tmp_path / "metrics.json").read_text())
    assert figures["pixel_accuracy"] == evaluation.pixel_accuracy == 6 / 8
    assert figures["mean_iou"] == evaluation.mean_iou == pytest.approx((2 / 4 + 1 + 2 / 4) / 3)
    assert figures["stages"]["leaves"]["confusion"] == [[36, 0, 12], [0, 24, 0], [12, 0, 12]]
    assert figures["per_class"]["sky"] == {"pixels": 48, "accuracy": 0.5, "iou": 0.5, "boundary_f1": 0.8}
    assert [stage["images_breaking_rules"] for stage in figures["stages"].values()] == [3, 0]
    assert figures["rules"] == {"sky never below grass": {"truth": 1, "leaves": 3, "search": 0}}
    assert figures["scene_accuracy"] == 0.5
    assert [image["pixel_accuracy"] for image in figures["per_image"]] == [1, 0.5, None]
    assert [card.name for card in evaluation.cards] == ["half", "right", "unknown"]
    assert "75.0%" in evaluation._repr_html_()


@pytest.mark.parametrize(("bands", "coverage"), [([0, 1, 1, 1], 1), ([0, 0, 2, 2], (1 / 2 + 1) / 2)])
def test_tree_coverage(bands, coverage):
    assert score(example("a", bands)).figures["tree_coverage"] == pytest.approx(coverage)


def test_only_the_test_split_is_scored():
    figures = score(example("a", [1] * 4, split="train"), example("b", [0, 1, 2, 2], split="test")).figures
    assert (figures["split"], figures["images"], figures["pixel_accuracy"]) == ("test", 1, 1)


def test_data_with_no_labelled_pixel_is_refused():
    with pytest.raises(InputError, match="no pixel to score"):
        score(example("a", [-1] * 4))


@pytest.fixture
def folder(tmp_path):
    write_dataset(generate_scenes(3, 0, (24, 32)), tmp_path)
    return tmp_path


def test_another_tools_masks(folder):
    data = load_dataset(folder)
    (folder / "theirs").mkdir()
    wrong = known = 0
    for item in data.examples:
        truth = item.read()[1]
        predicted = truth.astype(np.uint8)
        predicted[:6] = 255  # a pixel left without a class is wrong, not ignored
        PIL.Image.fromarray(predicted).save(folder / "theirs" / f"{item.name}.png")
        wrong, known = wrong + (truth[:6] >= 0).sum(), known + (truth >= 0).sum()
    evaluation = evaluate_predictions(folder / "theirs", data, rules=[("grass", "below", "sky")])
    assert evaluation.pixel_accuracy == pytest.approx(1 - wrong / known)
    assert evaluation.confusion[:, -1].sum() == wrong
    assert evaluation.figures["rules"]["grass never below sky"]["truth"] > 0
    assert "no class" in evaluation.write(folder / "out").read_text(encoding="utf-8")


def test_a_missing_or_misshapen_prediction_is_named(folder):
    data = load_dataset(folder)
    (folder / "theirs").mkdir()
    with pytest.raises(InputError, match="no mask for scene_0000"):
        evaluate_predictions(folder / "theirs", data)
    for item in data.examples:
        PIL.Image.new("L", (5, 4)).save(folder / "theirs" / f"{item.name}.png")
    with pytest.raises(InputError, match=r"scene_0000\.png is 5 x 4, but its image is 32 x 24"):
        evaluate_predictions(folder / "theirs", data)
