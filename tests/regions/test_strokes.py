"""Strokes are widened within their objects."""

import numpy as np
import pytest

from sceneparse_jax.regions.strokes import widen


def stripes(widths, shades):
    """Returns a picture of upright stripes, its true mask, and a stroke down the middle of each."""
    truth = np.tile(np.repeat(np.arange(len(widths)), widths), (40, 1)).astype(np.int16)
    strokes, middles = np.full_like(truth, -1), np.cumsum(widths) - np.array(widths) // 2 - 1
    strokes[:, middles] = truth[:, middles]
    grain = np.random.default_rng(0).integers(0, 4, (*truth.shape, 3))
    return (np.array(shades)[truth][..., None] + grain).astype(np.uint8), truth, strokes


@pytest.mark.parametrize("step", [1, 2])
def test_strokes_fill_their_objects_up_to_the_edges(step):
    picture, truth, strokes = stripes([30, 30, 30], [20, 200, 90])
    widened = widen(picture[::step, ::step], strokes)
    assert (widened == truth)[widened >= 0].all() and (widened >= 0).mean() > 0.85


def test_with_no_edge_to_stop_it_a_thin_object_stays_thinner_than_half_the_gaps():
    picture, _, strokes = stripes([60, 6, 6, 6, 60], [100] * 5)
    beside = np.flatnonzero(strokes[0] == 1)[0] - np.flatnonzero(widen(picture, strokes)[20] == 1)[0]
    assert 2 <= beside <= 4  # its true reach is 2, and the next stroke on that side is 33 away


def test_what_lies_far_from_every_stroke_stays_unknown():
    picture, _, strokes = stripes([10, 10, 100], [100, 100, 100])
    strokes[strokes == 2] = -1
    assert (widen(picture, strokes)[:, 30:] == -1).all()


def test_one_class_is_left_as_it_is():
    picture, _, strokes = stripes([30], [20])
    assert np.array_equal(widen(picture, strokes), strokes)
