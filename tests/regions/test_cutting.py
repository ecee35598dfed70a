import numpy as np
import pytest
from scipy import ndimage
from scipy.special import log_softmax, softmax

from sceneparse_jax.regions import condense, cut, detailed_regions, region_means
from sceneparse_jax.regions.cutting import likeliest_class


def labels_of(regions, probabilities):
    return region_means(regions, probabilities).argmax(1)


@pytest.mark.parametrize("seed", range(20))
def test_every_pixel_keeps_its_likeliest_class_within_the_most_regions(seed):
    random = np.random.default_rng(seed)
    shape, classes, most = random.integers(1, 120, 2), random.integers(1, 40), random.choice([128, 256, 2048])
    blur = random.choice([0, 0.7, 2, 8])
    probabilities = softmax(ndimage.gaussian_filter(random.normal(size=(*shape, classes)), (blur, blur, 0)), -1)
    regions = cut(random.integers(0, 256, (*shape, 3), np.uint8), probabilities, most=int(most))
    assert regions.max() < most and np.bincount(regions.ravel()).all()
    np.testing.assert_array_equal(labels_of(regions, probabilities)[regions], probabilities.argmax(-1))


def test_without_keep_all_a_doubtful_speck_joins_its_neighbour():
    probabilities = np.full((20, 20, 2), [0.6, 0.4])
    probabilities[5, 5] = 0.4, 0.6
    regions = cut(np.zeros((20, 20, 3), np.uint8), probabilities, count=4, keep_all=False)
    assert not labels_of(regions, probabilities).any()


def test_the_likeliest_class_of_planes_is_argmax_even_in_a_tie():
    scores = np.moveaxis(np.random.default_rng(0).integers(0, 3, (5, 9, 11)).astype(np.float32), 0, -1)
    np.testing.assert_array_equal(likeliest_class(scores), scores.argmax(-1))


@pytest.mark.parametrize("seed", range(20))
def test_regions_cut_on_a_small_copy_keep_every_pixel_of_the_large_scores(seed):
    random = np.random.default_rng(seed)
    shape, classes = tuple(random.integers(40, 150, 2).tolist()), 12
    small = tuple(int(side / random.uniform(1, 6)) for side in shape)
    truth = ndimage.gaussian_filter(random.normal(size=(*shape, 3)), (9, 9, 0)).argmax(-1)
    truth[np.arange(40), np.arange(40)] = 3
    truth[20:22, 30:34] = np.arange(4, 12).reshape(2, 4)  # these compete for the same small pixels
    log_probs = log_softmax(random.uniform(0.2, 5) * np.eye(classes, dtype=np.float32)[truth], -1)
    strips = ((top, log_probs[top : top + 7]) for top in range(0, shape[0], 7))
    probabilities, likeliest = condense(strips, shape, small, classes)
    np.testing.assert_allclose(probabilities.sum(-1), 1, rtol=1e-5)
    regions = cut(np.zeros((*small, 3), np.uint8), probabilities)
    labels = labels_of(regions, probabilities)
    np.testing.assert_array_equal(labels[detailed_regions(regions, labels, likeliest)], truth)
