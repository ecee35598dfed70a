"""The benchmark's NumPy parse is a fair peer only if it computes the same risk as the plain twin."""

import jax
import numpy as np
import pytest
from twins import graphs, network

from sceneparse_jax import rnn
from sceneparse_jax.bench.swarm_peers import numpy_margin

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(5))
def test_the_numpy_peer_matches_the_twin(seed):
    rng, regions = np.random.default_rng(seed), graphs.regions(seed, 16, unknown=0.2)
    shapes = jax.eval_shape(lambda: rnn.init(jax.random.key(0), 6, 4, 3))
    params = jax.tree.map(lambda x: rng.normal(size=x.shape).astype(np.float32), shapes)
    expected = network.Network(params, *regions).margin_risk(0.3)[0]
    assert numpy_margin(params, rnn.make_graph(*regions), 0.3) == pytest.approx(expected, abs=1e-5)
