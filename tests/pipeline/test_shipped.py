import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from sklearn.datasets import load_sample_image

import sceneparse_jax as sp
from sceneparse_jax.cli.main import main
from sceneparse_jax.features import dinov2
from sceneparse_jax.pipeline import store

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["default", "classic"])
def test_a_shipped_model_loads_and_is_small(name):
    assert "mountain" in sp.load_shipped(name).classes.names
    assert sum(path.stat().st_size for path in (store.SHIPPED / name).iterdir()) <= 2_000_000


@pytest.mark.parametrize("model", ["default", "classic"])
def test_a_real_photo_is_labelled_with_no_training(tmp_path, model):
    if model == "default" and not os.environ.get("CI"):
        try:
            dinov2.weights_digest(sp.load_shipped().scorer.descriptor.backbone)
        except sp.InputError:
            pytest.skip("DINOv2 cannot be downloaded")
    PIL.Image.fromarray(load_sample_image("china.jpg")).resize((320, 213)).save(tmp_path / "photo.jpg")
    assert main(["predict", f"--model={model}", f"--out={tmp_path / 'out'}", str(tmp_path / "photo.jpg")]) == 0
    names = np.array(sp.load_shipped(model).classes.names)[PIL.Image.open(tmp_path / "out" / "photo.png")]
    assert (names[20, 240], names[45, 105], names[180, 250]) == ("sky", "building", "tree")


def test_the_script_that_rebuilds_them(tiny_data, tiny_run, tiny_config, tmp_path):
    (tmp_path / "tiny.py").write_text(f"def get_config():\n    return {tiny_config.to_dict()}")
    script = Path(__file__).parents[2] / "launch" / "ship_models.py"
    options = [f"--data={tiny_data}", f"--out={tmp_path}", f"--configs={tmp_path / 'tiny.py'}"]
    subprocess.run([sys.executable, script, *options], check=True)
    built, expected = (sp.load(folder).scorer.params["fine.kernel"] for folder in (tmp_path / "tiny", tiny_run))
    np.testing.assert_allclose(built, expected, atol=1e-3)


def test_a_large_photo_gets_no_warning_of_its_scale(caplog):
    photo = PIL.Image.fromarray(load_sample_image("china.jpg")).resize((1600, 1067))
    assert sp.parse(sp.load_shipped("classic"), photo).labels.shape == (1067, 1600)
    assert "--scale" not in caplog.text
