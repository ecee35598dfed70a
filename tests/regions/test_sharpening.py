import numpy as np
import pytest
from scipy.special import softmax
from twins import mean_field

from sceneparse_jax.data import generate_scenes
from sceneparse_jax.regions import Sharpening, sharpen, sharpening
from sceneparse_jax.regions.sharpening import UNTUNED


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


@pytest.mark.parametrize("seed", range(6))
def test_untuned_no_sure_pixel_changes_class(seed):
    random = np.random.default_rng(seed)
    image = generate_scenes(1, seed, (48, 64)).examples[0].read()[0]
    specks = random.integers(0, 8, (48, 64)) * (random.random((48, 64)) < 0.2)
    logits = np.where(specks > 0, random.uniform(1, 7, specks.shape), 6)[..., None] * np.eye(8)[specks]
    logits += 0.3 * random.normal(size=logits.shape)
    sure = softmax(logits, -1).max(-1) > 0.86
    found = sharpen(image, logits, UNTUNED._replace(strength=[0.5, 1, 2][seed % 3])).argmax(-1)
    np.testing.assert_array_equal(found[sure], logits.argmax(-1)[sure])
    assert (found != logits.argmax(-1)).any()


@pytest.mark.parametrize("stride", [1, 2, 4, 8])
@pytest.mark.parametrize("contrast", [0, 15, 120])
def test_untuned_a_sure_slanted_line_survives_at_any_resolution(stride, contrast):
    cells = np.eye(48 // stride, 64 // stride, 1, bool)
    line = np.kron(cells, np.ones((stride, stride), bool))
    image = np.repeat(100 + contrast * line[..., None], 3, 2).astype(np.uint8)
    found = sharpen(image, np.log(np.where(cells[..., None], [0.1, 0.9], [0.99, 0.01])), UNTUNED).argmax(-1)
    kept = found.reshape(len(cells), stride, -1, stride).mean((1, 3))
    assert (kept[cells] >= 0.5).all() and (kept[~cells] <= 0.5).all()


def test_untuned_a_sure_border_still_moves_to_an_edge_inside_its_cell():
    image = np.zeros((48, 64, 3), np.uint8)
    image[:, 29:] = 200
    logits = 2.5 * np.eye(2)[np.tile(np.arange(8) >= 4, (6, 1)).astype(int)]
    assert (sharpen(image, logits, UNTUNED).argmax(-1) == (np.arange(64) >= 29)).all()


def test_untuned_at_no_strength_changes_no_label():
    logits = np.random.default_rng(0).normal(size=(48, 64, 8))
    found = sharpen(np.zeros((48, 64, 3), np.uint8), logits, UNTUNED._replace(strength=0))
    np.testing.assert_array_equal(found.argmax(-1), logits.argmax(-1))


def test_untuned_specks_that_noise_made_sure_are_not_kept():
    image, mask = generate_scenes(1, 0, (48, 64)).examples[0].read()
    logits = 6 * np.eye(8)[mask] + 4 * np.random.default_rng(0).normal(size=(48, 64, 8))
    assert np.mean((logits.argmax(-1) != mask) & (softmax(logits, -1).max(-1) > 0.85)) > 0.1
    assert np.mean(sharpen(image, logits, UNTUNED).argmax(-1) != mask) < 0.04


def test_untuned_a_checkerboard_is_not_taken_for_noise():
    board = np.indices((48, 64)).sum(0) % 2
    found = sharpen(np.zeros((48, 64, 3), np.uint8), 2.2 * np.eye(2)[board], UNTUNED)
    np.testing.assert_array_equal(found.argmax(-1), board)
