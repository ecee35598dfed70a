import huggingface_hub
import numpy as np
import pytest
from twins import vit

from sceneparse_jax.errors import InputError
from sceneparse_jax.features import dinov2

# Channel 0 of every fifth patch token, from `Dinov2Model` of transformers 5.27 on the same weights and picture.
FROM_TRANSFORMERS = {
    False: [-0.79181, -0.91195, -0.94871, -0.89007, -0.92653],
    True: [-0.66692, -0.60307, -0.57638, -0.67197, -0.66106],
}


@pytest.mark.parametrize("gated", [False, True])
def test_tokens_agree_with_transformers(tmp_path, gated):
    tokens = dinov2.tokens(dinov2.load(str(vit.write_checkpoint(tmp_path, gated))), vit.picture())
    assert tokens.shape == (3, 7, 4 * vit.WIDTH)
    np.testing.assert_allclose(tokens.reshape(21, -1)[::5, -vit.WIDTH], FROM_TRANSFORMERS[gated], atol=2e-4)


def test_no_network_names_the_recipe_that_needs_none(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match="--config classic"):
        dinov2.load("someone/not-cached")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", b"cut", "damaged"),
        ("config.json", b"{", "damaged"),
        ("config.json", b"{}", "not a DINOv2"),
    ],
)
def test_a_bad_checkpoint_is_refused(tmp_path, name, content, message):
    (vit.write_checkpoint(tmp_path) / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        dinov2.load(str(tmp_path))
