import numpy as np
import pytest
from scipy import ndimage
from skimage import color

from sceneparse_jax import regions
from sceneparse_jax.features import classic, filters, grid
from sceneparse_jax.scorers.jitter import jitter

IMAGE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def test_lab_agrees_with_scikit_image():
    np.testing.assert_allclose(np.moveaxis(filters.lab(IMAGE), 0, -1) * 100, color.rgb2lab(IMAGE), atol=0.1)


def test_blur_and_laplacian_agree_with_scipy():
    plane = IMAGE[..., 0].astype(np.float32)
    inner = np.s_[8:-8, 8:-8]
    np.testing.assert_allclose(filters.blur(plane, 2)[inner], ndimage.gaussian_filter(plane, 2)[inner], atol=0.05)
    np.testing.assert_allclose(filters.derivatives(plane)[2], ndimage.laplace(plane, mode="nearest"))


@pytest.mark.parametrize(("axis", "direction"), [(1, 0), (0, 4)])
def test_a_ramp_has_one_direction(axis, direction):
    ramp = np.indices((9, 9))[axis].astype(np.float32)
    assert np.argmax(filters.orientations(ramp)[:, 4, 4]) == direction


def test_class_shares_count_known_pixels():
    mask = np.random.default_rng(0).integers(-1, 3, (8, 12)).astype(np.int16)
    expected = np.stack([(mask == k).reshape(2, 4, 3, 4).mean((1, 3)) for k in range(3)], axis=-1)
    np.testing.assert_allclose(grid.class_shares(mask, (2, 3), 3), expected)


def test_many_image_sizes_share_a_few_grids():
    sizes = np.random.default_rng(0).integers(200, 400, (200, 2))
    assert len({grid.grid_shape(size, 768) for size in sizes}) <= 5
    assert grid.grid_shape((240, 320), 768) == (24, 32)


def test_the_119_features_of_two_plain_regions():
    halves = np.repeat([0, 1], [12, 36])[:, None].repeat(64, 1)
    image = np.array([[0, 0, 255], [0, 128, 0]], np.uint8)[halves]
    scores = np.eye(8, dtype=np.float32)[[3, 5]]

    features = classic.region_features(image, halves, regions.describe(halves), scores)

    assert features.shape == (2, 119)
    np.testing.assert_allclose(features[:, :3], color.rgb2lab(image[[0, -1], :1])[:, 0] / 100, atol=0.03)
    np.testing.assert_allclose(features[:, 72:79], [[1 / 8, 0.5, 0, 0, 1 / 4, 0, 1], [5 / 8, 0.5, 0, 1 / 4, 1, 0, 1]])
    np.testing.assert_allclose(features[:, 103:], np.hstack([scores, scores[::-1]]))


@pytest.mark.parametrize("seed", range(6))
def test_a_jittered_mask_stays_on_its_image(seed):
    mask = (IMAGE[..., 0] > 127).astype(np.int16)
    image, moved = jitter(seed, np.uint8(255 * mask)[..., None].repeat(3, -1), mask)
    assert moved.size < mask.size
    np.testing.assert_array_equal(image[..., 1] > 127, moved)
