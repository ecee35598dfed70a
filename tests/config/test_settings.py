import pytest

import sceneparse_jax as sp
from sceneparse_jax.config import override


def test_text_takes_the_type_of_its_setting():
    config = override(sp.get_config(), {"pso.particles": "50", "rnn.context": "False", "rnn.kappa": "1"})
    assert (config.pso.particles, config.rnn.context, config.rnn.kappa) == (50, False, 1.0)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("pso.particle", "5", "Did you mean pso.particles"),
        ("pso", "5", "not a setting"),
        ("pso.particles", "5.5", "whole number"),
        ("pso.particles", "0", "1 or more"),
        ("scorer.noise", "nan", "0 or more"),
        ("regions.count", "5000", "1 to 2048"),
        ("regions.method", "watershed", "one of"),
        ("image.tile", "3", "at least 32"),
    ],
)
def test_a_bad_setting_is_named(name, value, message):
    with pytest.raises(sp.InputError, match=f"{name}.*{message}"):
        override(sp.get_config(), {name: value})


def test_a_config_file_may_hold_only_its_changes(tmp_path):
    (tmp_path / "mine.py").write_bytes(b'\xef\xbb\xbfdef get_config():\r\n    return {"pso": {"particles": 7}}\r\n')
    config = sp.get_config(tmp_path / "mine.py")
    assert (config.pso.particles, config.seed) == (7, 0)


@pytest.mark.parametrize("text", ["", "def get_config(:", "def get_config(): pass"])
def test_a_broken_config_file_is_named(tmp_path, text):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(sp.InputError, match=r"mine\.py"):
        sp.get_config(tmp_path / "mine.py")


def test_an_unknown_name_lists_the_known():
    with pytest.raises(sp.InputError, match="classic"):
        sp.get_config("clasic")
