"""The manual's Python examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from absl import flags

import sceneparse_jax as sp
from sceneparse_jax.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def given(data):
    """What the examples take for granted: a reader's own arrays."""
    (image, mask), names = data.examples[0].read(), data.classes.names
    scores = np.eye(len(names))[mask] * 0.5 + 0.5 / len(names)
    chain = np.eye(4, k=1) + np.eye(4, k=-1)
    graph = {"unary": np.eye(4, 3), "affinity": 2 * chain, "adjacency": chain > 0}
    graph |= {"relations": chain[None] > 0, "forbidden": np.eye(3, k=1)[None] > 0}
    pictures = {"image": image, "images": [image] * 3, "masks": [mask] * 3, "names": names, "scores": scores}
    return pictures | graph | {"all_scores": [scores] * 3, "graphs": [graph.values()] * 2}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tiny_data, tiny_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sp, "get_config", lambda _: tiny_config)
    shutil.copytree(tiny_data, "my_data")
    shutil.copy(min((tiny_data / "images").iterdir()), "photo.jpg")
    names = given(sp.load_dataset("my_data"))
    before = set(names)
    for block in blocks(page, "python"):
        exec(block, names)
    assert set(names) - before > {"__builtins__"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    verbs, script = main.find_verbs(), "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|[ /])sceneparse ([^;&\n]+)", script, re.M):
        verb, *arguments = shlex.split(re.sub(r"\$\w+", "1", line), comments=True)
        flag_values = flags.FlagValues()
        verbs[verb].define_flags(flag_values)
        main._parse(verbs[verb], flag_values, arguments)

    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
