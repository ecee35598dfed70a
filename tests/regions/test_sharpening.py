import numpy as np
import pytest
from twins import mean_field

from sceneparse_jax.data import generate_scenes
from sceneparse_jax.regions import Sharpening, sharpen, sharpening


@pytest.mark.parametrize("size", [(48, 64), (70, 36)])
def test_it_matches_the_plain_twin_so_padding_changes_nothing(size):
    image, _ = generate_scenes(1, 0, size).examples[0].read()
    logits = np.random.default_rng(0).normal(size=(*size, 8))
    np.testing.assert_allclose(sharpen(image, logits), mean_field.sharpen(image, logits, Sharpening()), atol=1e-4)


def test_a_blurred_border_moves_to_the_edge():
    image = np.zeros((48, 64, 3), np.uint8)
    image[:, 29:] = 200
    logits = np.full((6, 8, 8), -9.0)
    logits[..., 0], logits[..., 1] = 0, np.linspace(-3, 3, 8)  # these cross at column 32
    assert (sharpen(image, logits, Sharpening(strength=0)).argmax(-1) == (np.arange(64) >= 32)).all()
    assert (sharpen(image, logits).argmax(-1) == (np.arange(64) >= 29)).all()


def test_a_pole_one_pixel_wide_survives():
    image, logits = np.full((48, 64, 3), 200, np.uint8), np.full((48, 64, 8), -9.0)
    image[:, 31], logits[..., 0], logits[:, 31, 1] = 20, 0, 1
    assert (sharpen(image, logits).argmax(-1) == (np.arange(64) == 31)).all()


def test_implausible_classes_keep_their_order():
    logits = np.broadcast_to(-np.arange(150.0) / 5, (3, 4, 150))[..., ::-1]
    found = sharpen(np.zeros((48, 64, 3), np.uint8), logits)
    np.testing.assert_allclose(found.sum(-1), 1, rtol=1e-5)
    assert (np.diff(found, axis=-1) > 0).all()


def test_fifty_sizes_make_few_shapes():
    shapes = set()
    for height, width in np.sort(np.random.default_rng(0).integers(200, 321, (50, 2))):
        levels = sharpening._pyramid(np.zeros((height, width, 3), np.uint8), np.zeros((1, 2, 2), np.float32))
        shapes.add(tuple(level.scores.shape for level in levels))
    assert len(shapes) <= 3


def test_one_pixel():
    assert sharpen(np.zeros((1, 1, 3), np.uint8), np.eye(8)[None, None, 3]).argmax() == 3
