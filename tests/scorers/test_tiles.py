import numpy as np
import pytest

from sceneparse_jax.scorers.tiles import score_in_tiles, windows


@pytest.mark.parametrize("seed", range(20))
def test_windows_cover_the_image_at_one_size(seed):
    height, width, tile = np.random.default_rng(seed).integers(1, 300, 3) + np.array([0, 0, 31])
    covered = np.zeros((height, width), bool)
    for window in windows(covered.shape, tile):
        assert covered[window].shape == (min(tile, height), min(tile, width))
        covered[window] = True
    assert covered.all()


def test_tiles_join_into_the_scores_of_the_whole():
    def cell_means(view):
        return view.reshape(len(view) // 4, 4, -1, 4, 2).mean((1, 3))

    ramps = np.moveaxis(np.indices((100, 148)), 0, -1).astype(np.float32)
    np.testing.assert_allclose(score_in_tiles(cell_means, ramps, 40), cell_means(ramps), atol=0.3)
