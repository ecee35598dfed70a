import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from twins.parses import CLASSES, stripes

from sceneparse_jax.data import as_classes, read_image
from sceneparse_jax.errors import InputError
from sceneparse_jax.predictions.inputs import find_images
from sceneparse_jax.predictions.outputs import label_images, read_labels, write_parse


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photos(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.new("RGB", (6, 8)).save(name)


def run(paths, out="out", classes=CLASSES, **options):
    def label(name, path):
        return stripes(classes, read_image(path).shape[:2])

    return label_images(find_images(paths, Path(out)), label, Path(out), **options)


def test_the_files_of_one_image():
    photos("a.jpg")
    assert run(["a.jpg"], arrays=True)[:2] == (1, {})
    with PIL.Image.open("out/a.png") as labels, np.load("out/a.npz") as arrays:
        assert labels.mode == "P"
        assert np.asarray(labels)[:, 0].tolist() == [3, 3, 7, 7, 20, 20, 20, 20]
        assert labels.convert("RGB").getpixel((0, 2)) == (0, 255, 0)
        assert (arrays["labels"] == np.asarray(labels)).all()
        assert arrays["scores"][arrays["regions"]].shape == (8, 6, 3)
    details = json.loads(Path("out/a.json").read_text())
    assert details["changes"] == [{"region": 3, "before": "sky", "after": "water", "rule": ["sky", "below", "grass"]}]
    assert details["tree"][0] == {"children": [2, 3], "score": 2.0, "probabilities": [0.2, 0.1, 0.7]}
    assert Path("out/cover.csv").read_text().split() == ["image,sky,grass,water", "a,0.250000,0.250000,0.500000"]
    assert read_image("out/a.overlay.jpg").shape == (8, 6, 3)


def test_ids_past_255_make_a_16_bit_image():
    write_parse(stripes(dataclasses.replace(CLASSES, ids=(0, 255, 4000))), Path("out"), "a")
    with PIL.Image.open("out/a.png") as labels:
        assert np.asarray(labels)[::2, 0].tolist() == [0, 255, 4000, 4000]


def test_our_labels_are_read_back_by_name():
    write_parse(stripes(), Path("out"), "a")
    assert read_labels(Path("out/a.png"), as_classes(["Water", "sky"]))[::2, 0].tolist() == [1, -1, 0, 0]


def test_names_stay_text_in_a_spreadsheet():
    photos("in/=1+1.jpg", "in/空, 'x'.jpg")
    run(["in"], classes=dataclasses.replace(CLASSES, names=("=SUM(A1)", '草 "a"', "@b")))
    assert Path("out/cover.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = list(csv.reader(Path("out/cover.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert rows[0] == ["image", "'=SUM(A1)", '草 "a"', "'@b"]
    assert [row[0] for row in rows[1:]] == ["'=1+1", "空, 'x'"]


def test_a_corrupt_file_fails_alone():
    photos("in/a.jpg", "in/c.jpg")
    Path("in/b.jpg").write_bytes(b"not a picture")
    for name in ("c.heic", "d.HEIC", "notes.txt"):
        Path("in", name).write_bytes(b"not a picture either")
    written = run(["in"])
    assert list(written.failures) == ["b", "d"]
    assert written.labelled == 2
    assert "b.jpg" in written.failures["b"]
    assert "b.jpg" in written.report.read_text(encoding="utf-8")
    assert sorted(path.name for path in Path("out").glob("*.png")) == ["a.png", "c.png"]


@pytest.mark.parametrize(
    ("files", "given", "names"),
    [
        (["in/a.jpg", "in/s/a.JPG", "in/.cache/b.jpg", "in/._a.jpg"], ["in"], ["a", "s/a"]),
        (["in/a.jpg", "in/a.png", "in/v1.2.png"], ["in"], ["a.jpg", "a.png", "v1.2"]),
        (["x/a.jpg", "y/A.jpg", "y/b.jpg"], ["x", "y"], ["x/a", "y/A", "b"]),
        (["in/a.jpg", "in/a.png", "in/a.jpg.png"], ["in"], ["a.jpg_", "a.jpg", "a.png"]),
        (["in/a.jpg"], ["in", "in/a.jpg", "in/../in"], ["a"]),
    ],
)
def test_every_input_gets_its_own_name(files, given, names):
    photos(*files)
    assert list(find_images(given, Path("out"))) == names


def test_a_second_run_replaces_its_own_outputs_and_does_not_label_them():
    photos("in/a.jpg")
    assert run(["in"], "in/out").labelled == run(["in"], "in/out").labelled == 1


@pytest.mark.parametrize(
    ("given", "out", "message"),
    [
        (["in/b.png"], "in", "is an input"),
        (["in"], "in", "both an input and the output"),
        (["in"], "masks", r"a\.png exists"),
        (["in/a.jpg"], "in", r"a\.json exists"),
        (["other/a.jpg"], "out", "not made from other"),
        (["in"], "in/a.jpg", "is a file"),
        (["nowhere"], "out", "nowhere does not exist"),
    ],
)
def test_nothing_else_is_overwritten(given, out, message):
    photos("in/a.jpg", "in/b.png", "masks/a.png", "other/a.jpg")
    Path("in/a.json").write_text("{}")
    run(["in"])
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(InputError, match=message):
        run(given, out)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
