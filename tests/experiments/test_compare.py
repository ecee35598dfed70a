import json

import pytest
from twins import vit

import sceneparse_jax as sp
from sceneparse_jax.cli.main import main
from sceneparse_jax.data import with_fold
from sceneparse_jax.experiments.compare import thinned


def test_the_full_recipe_scores_as_train_and_evaluate_do(tiny_data, tiny_flags, tiny_config, tmp_path, capsys):
    assert main(["compare", f"--data={tiny_data}", "--fold=0", "--ablate", f"--out={tmp_path}", *tiny_flags]) == 0
    found = json.loads((tmp_path / "classic-quick/all/fold0/comparison.json").read_text())["contenders"]
    data = sp.load_dataset(tiny_data, fold=0)
    assert found["full"]["pixel_accuracy"] == sp.evaluate(sp.fit(data, tiny_config), data).pixel_accuracy
    assert found["all candidate rules"]["tree_coverage"] == found["full"]["tree_coverage"]
    assert "seed 2 without the swarm" in capsys.readouterr().out


def test_the_peer_learns(tiny_data, tiny_flags, tmp_path):
    pytest.importorskip("pydensecrf")
    pretrained = ["--config.features.kind=dinov2", f"--config.features.backbone={vit.write_checkpoint(tmp_path / 'w')}"]
    assert main(["compare", f"--data={tiny_data}", "--fold=0", f"--out={tmp_path}", *tiny_flags, *pretrained]) == 0
    found = json.loads((tmp_path / "classic-quick/all/fold0/comparison.json").read_text())["contenders"]
    assert found["peer"]["pixel_accuracy"] > 0.5


def test_thinning_keeps_the_test_images():
    data = with_fold(sp.generate_scenes(10, seed=0, size=(16, 16)), 0)
    few = thinned(data, 3, seed=0)
    assert [e.name for e in few.examples if e.split == "test"] == [e.name for e in data.examples if e.split == "test"]
    assert sum(example.split == "train" for example in few.examples) == 3
