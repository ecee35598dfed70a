"""The manual's Python examples run, its commands parse, and its links lead somewhere."""

import doctest
import functools
import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from absl import flags

import sceneparse_jax as sp
from sceneparse_jax.cli import main
from sceneparse_jax.config import defaults, named
from sceneparse_jax.pipeline.refine import tune_refine

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = runpy.run_path(str(ROOT / "launch" / "write_reference.py"))
PUBLIC = REFERENCE["PUBLIC"] | {"tune_refine": tune_refine, "defaults": defaults}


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


def cut_further(cut, config):
    """Gives `:quick` the few steps and the shapes of the other tests, whose compiled code it then shares."""
    cut(config)
    if config.scorer.kind == "decoder":
        config.scorer.update(min_steps=8, epochs=0.2)
        config.features.cells, config.regions.count, config.gradient.steps = 48, 24, 6


@pytest.fixture
def my_folder(tiny_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(named, "_recipes", named._recipes.__wrapped__)  # what it caches must not outlive the next line
    monkeypatch.setattr(named, "_cut_budgets", functools.partial(cut_further, named._cut_budgets))
    shutil.copytree(tiny_data, "my_data")
    shutil.copy(min((tiny_data / "images").iterdir()), "photo.jpg")


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, my_folder, brief_config, monkeypatch):
    get_config = sp.get_config
    monkeypatch.setattr(sp, "get_config", lambda name: get_config(name) if name.endswith(":quick") else brief_config)
    names = given(sp.load_dataset("my_data"))
    before = set(names)
    for block in blocks(page, "python"):
        exec(block, names)
    assert set(names) - before > {"__builtins__"}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    value, text = PUBLIC[name], inspect.getdoc(PUBLIC[name])
    assert "Example:" in text
    if inspect.isfunction(value) and inspect.signature(value).parameters:
        assert "Args:" in text and ("Returns" in text or inspect.signature(value).return_annotation is None)
        arrays = inspect.signature(sp.crf.solve).parameters if value is sp.crf.make_problem else ()
        assert [x for x in inspect.signature(value).parameters if f"{x}:" not in text and x not in arrays] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_runs(name, my_folder, tiny_run):
    data = sp.load_dataset("my_data")
    image, mask = data.examples[0].read()
    names = {"sp": sp, "np": np, "jax": jax, "jnp": jax.numpy, "optax": optax, name.split(".")[-1]: PUBLIC[name]}
    names |= {"data": data, "model": sp.load(tiny_run), "image": image, "mask": mask}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed


@pytest.mark.slow
def test_what_users_are_given_prints_briefly(tiny_data, tiny_run):
    data, model = sp.load_dataset(tiny_data), sp.load(tiny_run)
    image = data.examples[0].read()[0]
    result, evaluation = sp.parse(model, image), sp.evaluate(model, data)
    for value in (
        data,
        data.examples[0],
        model,
        result,
        result.tree[0],
        evaluation,
        sp.labelling_problem(model, image),
    ):
        assert len(repr(value)) < 120 and "\n" not in repr(value)
        assert isinstance(value, tuple(x for x in PUBLIC.values() if inspect.isclass(x)))


def test_the_reference_is_current_and_whole():
    for path, page in REFERENCE["pages"]().items():
        assert path.read_text(encoding="utf-8") == page, "Run python launch/write_reference.py"
    assert {name for name in sp.__all__ if not inspect.ismodule(getattr(sp, name))} <= set(PUBLIC)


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
