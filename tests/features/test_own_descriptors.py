"""The cache of descriptors, and those that users bring."""

import numpy as np
import PIL.Image
import pytest

import sceneparse_jax as sp
from sceneparse_jax.cli.main import main
from sceneparse_jax.config import resolve
from sceneparse_jax.features import descriptors, texture

IMAGE = sp.generate_scenes(1, seed=1, size=(48, 64)).examples[0].read()[0]
CONFIG = """
from sceneparse_jax import config as configs
GAIN = {gain}

def colour(image):
    return GAIN * (image[::4, ::4] / 255)

def get_config():
    config = configs.get_config("classic:quick")
    config.features.descriptor = colour
    config.regions.count, config.gradient.steps, config.pso.iterations = 24, 6, 2
    return config
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCENEPARSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "features"


def own(function):
    return descriptors.choose_descriptor(resolve({"features.descriptor": function}).features, np.array([[48, 64]]))


def test_the_cache_is_not_fooled_by_another_image_or_by_damage(cache):
    descriptor = descriptors.Descriptor("bank", 48)
    first = descriptor.describe(IMAGE, keep=True)
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    np.testing.assert_array_equal(descriptor.describe(IMAGE, keep=True), first)
    edited = IMAGE.copy()
    edited[0, 0] ^= 128
    assert (descriptor.describe(edited, keep=True) != first).any()


def test_an_edit_deep_in_a_built_in_descriptor_misses_the_cache(cache, monkeypatch):
    for _ in range(2):
        descriptors.Descriptor("bank", 48).describe(IMAGE, keep=True)
    assert len(list(cache.iterdir())) == 1
    monkeypatch.setattr(texture, "_root", lambda energy: energy)
    descriptors.Descriptor("bank", 48).describe(IMAGE, keep=True)
    assert len(list(cache.iterdir())) == 2


def test_a_users_descriptor_is_cached_until_a_value_that_it_reads_changes():
    calls, settings = [], {"gain": 1}

    def colour(image):
        calls.append(image.shape)
        return settings["gain"] * (image[::8, ::8] / 255)

    first = own(colour)(IMAGE, keep=True)
    descriptor = own(colour)
    calls.clear()
    np.testing.assert_array_equal(descriptor(IMAGE), first)
    assert not calls
    settings["gain"] = 2
    np.testing.assert_allclose(own(colour)(IMAGE), 2 * first)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: image.mean(axis=(0, 1)), r"gave float64 \[3\]"),
        (lambda image: None, "gave object"),
        (lambda image: image * np.nan, "NaN"),
        (lambda image: image * 1e3, "65,504"),
        ("dinov2", "Give a function"),
    ],
)
def test_a_wrong_descriptor_is_named(function, message):
    with pytest.raises(sp.InputError, match=message):
        own(function)


@pytest.mark.slow
def test_a_model_names_its_descriptor_and_takes_no_other(tiny_data, tmp_path, capsys):
    for name, gain in (("mine", 1), ("edited", 2)):
        (tmp_path / f"{name}.py").write_text(CONFIG.format(gain=gain))
    mine, edited = (f"--config={tmp_path / name}.py" for name in ("mine", "edited"))
    train = ["train", f"--data={tiny_data}", f"--workdir={tmp_path / 'run'}"]
    assert main([*train, mine]) == main([*train, mine]) == 0
    assert main([*train, edited]) == 1
    assert "the descriptor's weights or code" in capsys.readouterr().err

    PIL.Image.fromarray(IMAGE).save(tmp_path / "photo.png")
    predict = ["predict", f"--workdir={tmp_path / 'run'}", f"--out={tmp_path / 'out'}", str(tmp_path / "photo.png")]
    for flags, message in (([], "with the descriptor 'colour'"), ([edited], "other vectors")):
        assert main([*predict, *flags]) == 1
        assert message in capsys.readouterr().err
    assert main([*predict, mine]) == 0
