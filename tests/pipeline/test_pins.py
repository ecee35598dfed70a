"""Pins and clicks, through the public calls."""

import pickle

import numpy as np
import pytest
from twins.spatial import breaks

import sceneparse_jax as sp
from sceneparse_jax.experiments import clicks, rule_effects, spread_weights
from sceneparse_jax.pipeline import refine as refining

pytestmark = pytest.mark.slow

CLASSES = sp.Classes(("ground", "red", "blue"), (10, 20, 30), ((0, 0, 0), (255, 0, 0), (0, 0, 255)))
TRUTH = np.zeros((96, 128), int)
TRUTH[10:40, 10:50], TRUTH[55:85, 70:120] = 1, 2
IMAGE = np.array([[90, 90, 90], [220, 40, 40], [40, 40, 220]], np.uint8)[TRUTH]
MISTAKEN = 3.0 * np.eye(3)[np.where(TRUTH == 1, 2, TRUTH)]  # the red block is taken for blue


def pins_of(*points, shape=TRUTH.shape):
    pins = np.full(shape, -1)
    for row, column, label in points:
        pins[row, column] = label
    return pins


@pytest.fixture(scope="module")
def mistaken():
    return sp.refine(IMAGE, MISTAKEN, classes=CLASSES)


@pytest.mark.parametrize(("row", "column"), [(25, 30), (14, 15)])
def test_one_click_fixes_a_whole_part_and_no_other(mistaken, row, column):
    assert (mistaken.click(row, column, "red").mask == TRUTH).mean() > 0.995
    assert mistaken.pins is None and mistaken.labels[row, column] == 30


def test_a_pin_that_agrees_changes_nothing(mistaken):
    assert np.array_equal(mistaken.click(70, 90, "blue").labels, mistaken.labels)


def test_clicks_are_pins_in_any_order_and_can_be_taken_back(mistaken):
    points = [(25, 30, 20), (90, 5, 30), (70, 90, 10)]
    at_once = sp.refine(IMAGE, MISTAKEN, classes=CLASSES, pins=pins_of(*points))
    clicked = mistaken.click(*points[2]).click(25, 30, "ground").click(*points[1]).click(*points[0])
    assert np.array_equal(clicked.labels, at_once.labels) and np.array_equal(clicked.pins, pins_of(*points))
    assert np.array_equal(clicked.with_pins(np.full(TRUTH.shape, 255, np.uint8)).labels, mistaken.labels)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.with_pins(np.zeros((4, 4), int)), r"shape \[96, 128\]"),
        (lambda result: result.with_pins(TRUTH > 0), "bool"),
        (lambda result: result.with_pins(pins_of((0, 0, 1))), "holds 1.*20 for red"),
        (lambda result: result.with_pins(np.full(TRUTH.shape, np.nan)), "holds nan"),
        (lambda result: result.click(-1, 0, "red"), "row -1"),
        (lambda result: result.click(0, 0, "green"), "'green'"),
        (lambda result: pickle.loads(pickle.dumps(result)).click(0, 0, "red"), "Give pins="),
    ],
)
def test_a_wrong_pin_is_named(mistaken, call, message):
    with pytest.raises(sp.InputError, match=message):
        call(mistaken)


def test_pins_that_break_a_rule_are_refused_with_it():
    pins = pins_of((5, 5, 20), (90, 5, 30))
    with pytest.raises(sp.InputError, match="pins break the rule 'blue never below red'"):
        sp.refine(IMAGE, MISTAKEN, classes=CLASSES, rules=[("blue", "below", "red")], pins=pins)


def test_all_holds_at_full_size_on_an_image_that_was_shrunk_and_has_gaps(monkeypatch, caplog):
    monkeypatch.setattr(refining, "WORKING_PIXELS", 2000)
    image, rules = IMAGE.astype(np.float32), [("red", "outside", "blue"), ("red", "in_pieces")]
    image[30:60, 55:60] = np.nan
    pins = pins_of((25, 31, 20), (71, 91, 20), (3, 3, 30), (3, 4, 10), (40, 57, 20))
    result = sp.refine(image, MISTAKEN, classes=CLASSES, rules=rules, pins=pins)
    assert result.labels[pins >= 0].tolist() == [30, 10, 20, -1, 20] and "1 pinned pixels have no data" in caplog.text
    assert not any(breaks(result.mask, rule, CLASSES.names) for rule in rules)


def test_a_click_on_a_parse_keeps_the_tree_and_scores_nothing(tiny_data, tiny_run, monkeypatch):
    model, image = sp.load(tiny_run), sp.load_dataset(tiny_data).examples[0].read()[0]
    before = sp.parse(model, image, rules=[("tree", "in_pieces")])
    pins = pins_of((2, 2, 2), (45, 60, 2), shape=image.shape[:2])
    at_once = sp.parse(model, image, rules=[("tree", "in_pieces")], pins=pins)
    merged = len(sp.labelling_problem(model, image).unary) - 1
    monkeypatch.delattr(type(model.scorer), "score")
    after = before.click(2, 2, 2).click(45, 60, 2)
    assert np.array_equal(after.labels, at_once.labels) and (after.labels[pins >= 0] == 2).all()

    def subtrees(result):
        under = [result.regions == region for region in range(len(result.scores))]
        for merge in result.tree:
            under.append(under[merge.children[0]] | under[merge.children[1]])
        return [pixels.tobytes() for pixels in under]

    assert len(after.scores) > merged + 1 and subtrees(after)[-merged:] == subtrees(before)[-merged:]


def test_the_simulation_clicks_in_the_middle_of_the_largest_mistake(mistaken):
    mask = TRUTH.copy()
    mask[60:65, 80:85], mask[20:31, 20:31] = 0, 0
    assert clicks.next_click(mask, TRUTH) == (25, 25, 1) and clicks.next_click(TRUTH, TRUTH) is None
    removed = clicks.simulate([(mistaken.relabel.__self__, TRUTH)], clicks=1).removed
    assert 0 < removed["superpixel"] < 0.5 and removed["pins"] > 0.95


def test_the_figures_of_rules():
    stray = TRUTH.copy()
    stray[10, 59] = 1  # ten pixels from the red block
    effects = rule_effects.measure([rule_effects.Outputs(TRUTH, stray, TRUTH)], CLASSES, [sp.Rule("red", "in_pieces")])
    assert effects["rules"] == effects["largest piece"] == (1, 1, 0, 1 / TRUTH.size)
    assert (effects["no rules"].valid, effects["no rules"].hausdorff) == (0, pytest.approx((1 + 10 + 0) / 3))


def test_fitted_weights_take_the_cells_that_gain_and_leave_those_that_lose():
    samples = spread_weights.sample_clicks(spread_weights.mistaken_shapes(1))
    taken = samples.cues @ spread_weights.fit_weights([samples]) > 0
    assert samples.gain[taken].sum() > 0.9 and samples.gain.sum() < 0


def test_a_speck_of_the_right_class_does_not_stop_a_click():
    scores = 3 * MISTAKEN
    scores[3:6, 100:103] = 0, 9, 0
    assert (sp.refine(IMAGE, scores, classes=CLASSES).click(25, 30, "red").mask == 1)[TRUTH == 1].mean() > 0.9
