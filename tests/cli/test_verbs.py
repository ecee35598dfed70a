"""The verbs from end to end, on one small trained model."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from twins.plain import write

from sceneparse_jax.cli.main import main

pytestmark = pytest.mark.slow

LAUNCH = Path(__file__).parents[2] / "launch"


def run(*arguments):
    return main([str(argument) for argument in arguments])


def figures(folder):
    return json.loads((folder / "metrics.json").read_text(encoding="utf-8"))


def test_evaluate_agrees_with_scoring_what_predict_wrote(tiny_data, tiny_run, tmp_path):
    assert run("evaluate", "--workdir", tiny_run, "--data", tiny_data, "--out", tmp_path / "model") == 0
    assert run("predict", "--workdir", tiny_run, "--out", tmp_path / "masks", tiny_data / "images") == 0
    assert run("evaluate", "--predictions", tmp_path / "masks", "--data", tiny_data) == 0
    model, masks = figures(tmp_path / "model"), figures(tmp_path / "masks")
    assert model["stages"]["search"]["confusion"] == masks["stages"]["predictions"]["confusion"]

    pairs = [
        [np.asarray(PIL.Image.open(path)).ravel() for path in (truth, tmp_path / "masks" / truth.name)]
        for truth in (tiny_data / "masks").iterdir()
    ]
    truth, predicted = np.hstack(pairs)
    assert model["pixel_accuracy"] == pytest.approx((truth == predicted)[truth != 255].mean())
    page = (tmp_path / "model" / "evaluation.html").read_text(encoding="utf-8")
    assert "<h2>Training</h2>" in page and "image/jpeg" in page


def test_evaluate_says_how_many_images_the_model_was_trained_on(tiny_data, tiny_run, tmp_path, capsys):
    other = shutil.copytree(tiny_data, tmp_path / "other")
    for path in sorted((other / "images").iterdir())[:3]:
        PIL.Image.open(path).transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT).save(path)
    assert run("evaluate", "--workdir", tiny_run, "--data", other, "--out", tmp_path) == 0
    assert figures(tmp_path)["images_trained_on"] == 11
    for text in (capsys.readouterr().out, (tmp_path / "evaluation.html").read_text(encoding="utf-8")):
        assert "trained on 11 of these 14 images" in text


def test_a_models_folder_gets_no_image_and_no_path(tiny_data, tiny_run, tmp_path, capsys):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    assert run("evaluate", "--workdir", workdir, "--data", tiny_data, "--fold=0") == 0
    assert "give an --out" in capsys.readouterr().out
    content = b"".join(path.read_bytes() for path in workdir.iterdir())
    assert figures(workdir)["images"] and b"<h2>Classes</h2>" in content
    assert [text for text in (b"image/jpeg", bytes(tiny_data.parent), bytes(tmp_path)) if text in content] == []


def test_classes_in_another_order_score_the_same(tiny_data, tiny_run, tmp_path):
    other = shutil.copytree(tiny_data, tmp_path / "other")
    names = (other / "classes.txt").read_text().splitlines()
    (other / "classes.txt").write_text("\n".join(reversed(names)))
    for path in (other / "masks").iterdir():
        mask = np.asarray(PIL.Image.open(path))
        PIL.Image.fromarray(np.where(mask == 255, mask, len(names) - 1 - mask)).save(path)
    for data, out in ((tiny_data, "a"), (other, "b")):
        assert run("evaluate", "--workdir", tiny_run, "--data", data, "--fold=0", "--out", tmp_path / out) == 0
    assert figures(tmp_path / "a")["per_class"] == figures(tmp_path / "b")["per_class"]


def test_predict_keeps_a_rule_and_goes_on_past_a_corrupt_file(tiny_data, tiny_run, tmp_path, capsys):
    photo = min((tiny_data / "images").iterdir())
    (tmp_path / "bad.jpg").write_bytes(b"no picture")
    assert run("predict", "--workdir", tiny_run, "--out", tmp_path / "free", photo) == 0
    names = (tiny_data / "classes.txt").read_text().splitlines()
    a, b = np.unique(PIL.Image.open(tmp_path / "free" / f"{photo.stem}.png"))[:2]
    rule = [names[a], "with", names[b]]
    (tmp_path / "rules.toml").write_text(f"never = [{json.dumps(rule)}]")

    options = ["--workdir", tiny_run, "--rules", tmp_path / "rules.toml", "--out", tmp_path]
    assert run("predict", *options, tmp_path / "bad.jpg", photo) == 1
    assert "bad.jpg" in capsys.readouterr().err
    assert not {a, b} <= set(np.unique(PIL.Image.open(tmp_path / f"{photo.stem}.png")))
    assert rule in [change["rule"] for change in json.loads((tmp_path / f"{photo.stem}.json").read_text())["changes"]]


def test_pins_hold_when_they_change_and_fail_only_their_own_image(tiny_data, tiny_run, tmp_path, capsys):
    photos = sorted((tiny_data / "images").iterdir())[:3]
    (tmp_path / "rules.toml").write_text('never = [["tree", "with", "water"]]')
    options = ["--workdir", tiny_run, "--rules", tmp_path / "rules.toml", "--pins", tmp_path / "pins"]
    pins, refused = np.full((2, 48, 64), 255, np.uint8)
    refused[5, 5], refused[40, 40] = 2, 3
    for label in (4, 5):
        pins[2, 30] = label
        write(tmp_path / "pins", {photos[0].name: pins, photos[1].name: refused})
        assert run("predict", *options, "--out", tmp_path / "out", *photos) == 1
        assert PIL.Image.open(tmp_path / "out" / photos[0].name).getpixel((30, 2)) == label
        assert sorted(path.name for path in (tmp_path / "out").glob("*.png")) == [photos[0].name, photos[2].name]
        assert re.search(f"Skipped: .*{photos[1].name}.*tree never with water", capsys.readouterr().err)


def test_refine_takes_pins_and_writes_polygons(tmp_path):
    pins = np.full((16, 24), 255, np.uint8)
    pins[3, 4] = 1
    scores = np.broadcast_to(np.float32([0.9, 0.1]), (16, 24, 2))
    write(tmp_path, {"images/a.png": np.zeros_like(pins), "scores/a.npy": scores, "pins/a.png": pins})
    folders = [f"--{name}={tmp_path / name}" for name in ("images", "scores", "pins", "out")]
    assert run("refine", *folders, "--polygons=geojson", "--pixel_size=2mm") == 0
    assert PIL.Image.open(tmp_path / "out/a.png").getpixel((4, 3)) == 1
    assert '"class":"class_1"' in (tmp_path / "out/a.geojson").read_text()
    assert "mm2" in (tmp_path / "out/areas.csv").read_text()


def test_train_keeps_a_finished_run_and_refuses_other_settings(tiny_data, tiny_run, tiny_flags, tmp_path, capsys):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    assert run("train", "--data", tiny_data, "--workdir", workdir, *tiny_flags) == 0
    assert "Pixel accuracy" in capsys.readouterr().out
    assert run("train", "--data", tiny_data, "--workdir", workdir, *tiny_flags, "--config.seed=99") == 1
    assert "seed" in capsys.readouterr().err
    assert (workdir / "model.safetensors").read_bytes() == (tiny_run / "model.safetensors").read_bytes()


def test_a_second_command_compiles_nothing(tiny_data, tiny_run, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"SCENEPARSE_CACHE": str(tmp_path / "cache"), "JAX_PLATFORMS": "cpu"}
    photo = min((tiny_data / "images").iterdir())
    command = [sys.executable, LAUNCH / "predict.py", "--workdir", tiny_run, "--out", tmp_path / "out", photo]
    compiled = []
    for _ in range(2):
        assert subprocess.run(command, env=environment, capture_output=True, check=True).stderr == b""
        compiled.append({path: path.stat().st_mtime_ns for path in (tmp_path / "cache/compiled").glob("*-cache")})
    assert compiled[0]
    assert compiled[1] == compiled[0]


def test_the_demo(tiny_flags, tmp_path, capsys):
    assert run("demo", "--out", tmp_path, "--scenes=10", *tiny_flags) == 0
    printed = capsys.readouterr().out
    assert printed.endswith(f"{tmp_path / 'evaluation.html'}\n") and (tmp_path / "tour.png").exists()
    assert "the scores break 1 of the model's rules, and its labels break 0" in printed
    assert figures(tmp_path)["split"] == "test"
    assert figures(tmp_path)["rules"]["sky never below grass"]["search"] == 0
    assert PIL.Image.open(tmp_path / "photos" / "pagoda.png").size == (640, 427)
    changes = json.loads((tmp_path / "photos" / "upside_down.json").read_text())["changes"]
    assert ["sky", "below", "grass"] in [change["rule"] for change in changes]


def test_the_demo_leaves_other_files_alone(tmp_path):
    (tmp_path / "data").mkdir()
    assert run("demo", "--out", tmp_path) == 1
    assert list(tmp_path.rglob("*")) == [tmp_path / "data"]
