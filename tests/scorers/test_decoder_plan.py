"""The decoder's plan follows from the data."""

import json

import numpy as np
import pytest
from twins.discs import READERS, discs

from sceneparse_jax.errors import InputError
from sceneparse_jax.scorers.decoder.plan import DecoderPlan, Limits, choose_plan, scale_in_doubt
from sceneparse_jax.scorers.decoder.windows import Window, cell_places, cut_image, make_inputs, window_layout

WHOLE, GRID = Window(0, 0, 96, 128), (12, 16)


def plan_of_masks(masks, **limits):
    readers = [lambda mask=mask: ((80 * mask[..., None]).astype(np.uint8), mask) for mask in masks]
    return choose_plan(readers, 3, Limits(**limits))


def test_a_plan_survives_json_and_says_what_it_chose():
    plan = choose_plan(READERS, 3, Limits())
    assert DecoderPlan.from_dict(json.loads(json.dumps(plan._asdict()))) == plan
    assert "mirroring" in str(plan)


def test_left_and_right_are_not_mirrored_and_upper_and_lower_are_not_flipped():
    masks = np.zeros((12, 96, 128), np.int16)
    for shift, mask in enumerate(masks):
        mask[30:66, 20 + shift : 40 + shift], mask[30:66, 80 + shift : 100 + shift] = 1, 2
    assert plan_of_masks(masks).symmetry == (True, False, False)
    assert plan_of_masks(masks.swapaxes(1, 2)).symmetry == (False, True, False)


def test_only_small_objects_make_tiles():
    mask = np.zeros((1500, 2000), np.int16)
    mask[:700] = 1
    assert not plan_of_masks([mask]).tiled
    mask[::100, ::100] = 2
    plan = plan_of_masks([mask])
    assert plan.tiled and plan.scale == pytest.approx(1)
    assert window_layout(plan_of_masks([mask], tile=300), mask.shape)[0] == (300, 300)


def test_the_views_of_many_images_are_bounded():
    plan = choose_plan(READERS * 200, 3, Limits(held_cells=50_000))
    assert 25_000 < plan.plain_views * np.prod(plan.grid) <= 50_000


def test_only_a_very_different_size_puts_the_scale_in_doubt():
    plan = choose_plan(READERS, 3, Limits())
    assert scale_in_doubt(plan, (480, 640)) and scale_in_doubt(plan, (30, 40))
    assert not scale_in_doubt(plan, (120, 140))


def test_a_hot_pixel_changes_only_itself():
    image, mask = discs(0)
    deep = image[..., :1].astype(np.uint16) * 16
    hot = deep.copy()
    hot[0, 0] = 65535
    plan = choose_plan([lambda: (hot, mask)], 3, Limits())
    plain, changed = (cut_image(plan, array, WHOLE, GRID) for array in (deep, hot))
    assert plan.brightness.high[0] < 4096
    assert (plain != changed).sum() == 1


def test_photos_reach_the_descriptor_unchanged():
    plan, (image, _), seen = choose_plan(READERS, 3, Limits()), discs(0), []
    scaled, places = cut_image(plan, image, WHOLE, GRID), cell_places(plan, image.shape, WHOLE, GRID)
    make_inputs(plan, scaled, places, lambda rgb, grid: seen.append(rgb) or np.zeros((*grid, 1)))
    np.testing.assert_array_equal(seen[0], image)


def test_masks_with_no_label_are_refused():
    image, mask = discs(0)
    with pytest.raises(InputError, match="unknown"):
        choose_plan([lambda: (image, np.full_like(mask, -1))], 3, Limits())
