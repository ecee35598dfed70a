import json
import os
import shutil

import pytest
from twins import vit

import sceneparse_jax as sp
from sceneparse_jax.bench import densecrf
from sceneparse_jax.cli.main import main
from sceneparse_jax.config import override
from sceneparse_jax.data import with_fold
from sceneparse_jax.experiments.compare import thinned

pytestmark = pytest.mark.slow


def test_the_full_recipe_scores_as_train_and_evaluate_do(tiny_data, brief_flags, brief_config, tmp_path, capsys):
    assert main(["compare", f"--data={tiny_data}", "--fold=0", "--ablate", f"--out={tmp_path}", *brief_flags]) == 0
    found = json.loads((tmp_path / "classic-quick/all/fold0/comparison.json").read_text())["contenders"]
    data = sp.load_dataset(tiny_data, fold=0)
    assert found["full"]["pixel_accuracy"] == sp.evaluate(sp.fit(data, brief_config), data).pixel_accuracy
    unswarmed = sp.fit(data, override(brief_config, {"trainer_seed": 2, "pso.iterations": 0, "search.tune": False}))
    ablated = found["seed 2 without the swarm, no search"]
    assert ablated["tree_coverage"] == pytest.approx(sp.evaluate(unswarmed, data).figures["tree_coverage"])
    assert ablated["mean_iou"] == sp.evaluate(unswarmed, data).mean_iou
    assert "seed 2 without the swarm" in capsys.readouterr().out


def test_the_beam_model_is_compared_as_itself_and_never_on_stale_test_masks(tiny_data, tmp_path, capsys):
    folder = shutil.copytree(tiny_data, tmp_path / "data")
    command = ["compare", f"--data={folder}", "--fold=0", "--ablate", f"--out={tmp_path}", "--config=paper_beam:quick"]
    assert main(command) == 0
    found = json.loads((tmp_path / "paper_beam-quick/all/fold0/comparison.json").read_text())["contenders"]
    data = sp.load_dataset(folder, fold=0)
    assert found["full"]["mean_iou"] == sp.evaluate(sp.fit(data, "paper_beam:quick"), data).mean_iou
    assert "tree_coverage" not in found["full"] and "beam.pairwise=0" in found

    first, second, *_ = (example.files[1] for example in data.examples if example.split == "test")
    shutil.copy(first, second)
    assert main(command) == 1
    assert "differs in test images or masks" in capsys.readouterr().err


@pytest.mark.skipif(not (densecrf.installed() or os.environ.get("CI")), reason="pydensecrf2 is not installed")
def test_the_peer_learns(tiny_data, brief_flags, tmp_path):
    pretrained = ["--config.features.kind=dinov2", f"--config.features.backbone={vit.write_checkpoint(tmp_path / 'w')}"]
    assert main(["compare", f"--data={tiny_data}", "--fold=0", f"--out={tmp_path}", *brief_flags, *pretrained]) == 0
    found = json.loads((tmp_path / "classic-quick/all/fold0/comparison.json").read_text())["contenders"]
    assert found["peer"]["pixel_accuracy"] > 0.5


def test_thinning_keeps_the_test_images():
    data = with_fold(sp.generate_scenes(10, seed=0, size=(16, 16)), 0)
    few = thinned(data, 3, seed=0)
    assert len(few) + len(few.unlabelled) == len(data) and all((e.read()[1] == -1).all() for e in few.unlabelled)
    assert [e.name for e in few.examples if e.split == "test"] == [e.name for e in data.examples if e.split == "test"]
    assert sum(example.split == "train" for example in few.examples) == 3
