import numpy as np
import pytest
from scipy import ndimage

from sceneparse_jax import regions
from sceneparse_jax.data import generate_scenes
from sceneparse_jax.errors import InputError


def assert_partition(found, shape):
    assert found.shape == shape and found.dtype == np.int32
    assert [ndimage.label(found == index)[1] for index in range(found.max() + 1)] == [1] * (found.max() + 1)
    assert found.min() == 0


@pytest.mark.parametrize("method", regions.METHODS)
def test_superpixels_are_connected_and_follow_objects(method):
    image, mask = generate_scenes(1, 0).examples[0].read()
    found = regions.superpixels(image, method, 60)
    assert_partition(found, mask.shape)
    assert 30 <= found.max() + 1 <= 60
    counts = regions.class_counts(found, mask, mask.max() + 1)
    assert counts.max(1).sum() > 0.9 * counts.sum()


@pytest.mark.parametrize("method", regions.METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (30, 30)])
def test_noise_of_any_shape_stays_within_the_count(method, shape):
    found = regions.superpixels(np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8), method, 5)
    assert_partition(found, shape)
    assert found.max() < 5


@pytest.mark.parametrize(("method", "count"), [("watershed", 10), ("slic", 0), ("slic", 10**6)])
def test_bad_settings_are_refused(method, count):
    with pytest.raises(InputError):
        regions.superpixels(np.zeros((4, 4, 3), np.uint8), method, count)


def test_measures_match_loops_over_pixels():
    rng = np.random.default_rng(0)
    index_map, values, mask = rng.integers(5, size=(6, 7)), rng.random((6, 7, 20)), rng.integers(-1, 3, (6, 7))
    boundary, counts = np.zeros((5, 5)), np.zeros((5, 3))
    for (y, x), a in np.ndenumerate(index_map):
        counts[a, mask[y, x]] += mask[y, x] >= 0
        for b in (*index_map[y + 1 : y + 2, x], *index_map[y, x + 1 : x + 2]):
            boundary[a, b] += a != b
    geometry = regions.describe(index_map)
    np.testing.assert_array_equal(geometry.boundary, boundary + boundary.T)
    np.testing.assert_array_equal(regions.class_counts(index_map, mask, 3), counts)
    for a in range(5):
        assert geometry.area[a] == (index_map == a).sum()
        np.testing.assert_allclose(geometry.centroid[a], np.argwhere(index_map == a).mean(0), rtol=1e-6)
        np.testing.assert_allclose(
            regions.region_means(index_map, values)[a], values[index_map == a].mean(0), rtol=1e-6
        )


@pytest.mark.parametrize("shape", [(300, 400), (1, 5000), (5000, 1), (3, 4)])
def test_shrinking_meets_the_budget_and_never_enlarges(shape):
    height, width, _ = regions.shrink(np.zeros((*shape, 3), np.uint8), 100).shape
    assert min(shape[0] * shape[1], 80) <= height * width <= 100 and height <= shape[0] and width <= shape[1]


def test_cutting_loses_no_label_and_splits_large_areas():
    image, mask = generate_scenes(1, 0).examples[0].read()
    mask = mask.clip(0)
    mask[np.arange(5, 30), np.arange(5, 30)] = 7  # a wire, whose pixels touch only at their corners
    probabilities = np.eye(8, dtype=np.float32)[mask]
    found = regions.cut(image, probabilities)
    assert_partition(found, mask.shape)
    assert found.max() + 1 == 128
    np.testing.assert_array_equal(regions.region_means(found, probabilities).argmax(1)[found], mask)


def test_a_crowd_gets_more_regions_up_to_the_most():
    mask = np.zeros((80, 80), int)
    mask[1::4, 1::4] = 1
    image, probabilities = np.zeros((80, 80, 3), np.uint8), np.eye(2, dtype=np.float32)[mask]
    assert regions.cut(image, probabilities, keep_all=False).max() + 1 == 256
    found = regions.cut(image, probabilities, most=2048)
    np.testing.assert_array_equal(regions.region_means(found, probabilities).argmax(1)[found], mask)
