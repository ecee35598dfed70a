"""Writes docs/api.md from the docstrings, and the table of docs/settings.md from the schema.

python launch/write_reference.py
"""

import inspect
import operator
import re
import textwrap
from pathlib import Path
from typing import Any

import sceneparse_jax as sp
from sceneparse_jax.config.schema import SETTINGS, Setting

DOCS = Path(__file__).parents[1] / "docs"
TOPICS = {
    "Data": "load_dataset from_arrays generate_scenes read_image Dataset Example Classes",
    "Training": "fit get_config Model save load load_shipped",
    "Labelling": "parse refine Parse Merge Change measure ClassArea polygons",
    "Scoring": "evaluate Evaluation Metrics",
    "Rules": "Rule Relation rules.as_rules",
    "The search": "labelling_problem LabellingProblem crf.solve crf.Settings crf.make_problem crf.search",
    "Trainers": "network_fitness Trainer Objective optim.adam optim.lbfgs optim.from_optax optim.use_all_cores",
    "Swarms": "optim.swarm.init optim.swarm.step optim.swarm.Settings optim.swarm.trainer optim.cooperative.slices "
    "optim.cooperative.Blocks optim.cooperative.trainer",
    "Sweeps": "sweep.make_sweep sweep.run_sweep sweep.Sweep sweep.Summary sweep.Cluster",
    "Errors": "InputError",
}
PUBLIC = {name: operator.attrgetter(name)(sp) for names in TOPICS.values() for name in names.split()}
MEMBERS = {
    "Parse": "labels mask confidence areas cover click with_pins paint",
    "Metrics": "pixels pixel_accuracy mean_iou class_accuracy accuracies ious per_class summary",
    "Evaluation": "write",
}
INTRODUCTION = """\
# API reference

The examples take for granted `import sceneparse_jax as sp`, NumPy as `np`, a data set `data`, a trained `model`, and an
`image` with its `mask`. [Python](python.md) is the short tour. `python launch/write_reference.py` makes this page.
"""
TABLE_HEADING = "| Setting | Default | Meaning | Needs |"


def pages() -> dict[Path, str]:
    """Returns each page as it should be."""
    settings = (DOCS / "settings.md").read_text(encoding="utf-8").partition(TABLE_HEADING)[0]
    return {DOCS / "api.md": _api(), DOCS / "settings.md": settings + _settings_table()}


def _api() -> str:
    contents, sections = ["| Topic | Names |", "|---|---|"], []
    for topic, names in TOPICS.items():
        links = (f"[{name}](#{_title(name).replace('.', '').replace(' ', '-').lower()})" for name in names.split())
        contents.append(f"| {topic} | {', '.join(links)} |")
        sections += [f"## {topic}", *(_entry(name, PUBLIC[name]) for name in names.split())]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(contents), *sections]) + "\n"


def _title(name: str) -> str:
    return f"class sp.{name}" if inspect.isclass(PUBLIC[name]) else f"sp.{name}"


def _entry(name: str, value: Any) -> str:
    call = [] if inspect.isclass(value) else [f"`{name}{_signature(value)}`"]
    members = [_members(value, MEMBERS[name].split())] if name in MEMBERS else []
    return "\n\n".join(
        [f"### {_title(name)}", *call, *map(_paragraph, (inspect.getdoc(value) or "").split("\n\n")), *members]
    )


def _signature(function: Any) -> str:
    parameters = (each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values())
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def _paragraph(text: str) -> str:
    heading, _, body = text.partition("\n")
    body = textwrap.dedent(body)
    if heading == "Example:":
        return f"```pycon\n{body}\n```"
    if heading in ("Args:", "Attributes:"):
        items = (item.split(": ", 1) for item in re.split(r"\n(?! )", body))
        return "\n".join(f"- `{name}`: {' '.join(meaning.split())}" for name, meaning in items)
    return f"**{heading}** {' '.join(body.split())}" if heading in ("Returns:", "Raises:") else text


def _members(kind: type, names: list[str]) -> str:
    rows = ["| Member | Meaning |", "|---|---|"]
    for name in names:
        member = getattr(kind, name)
        call = _signature(member) if inspect.isfunction(member) else ""
        rows.append(f"| `{name}{call}` | {(inspect.getdoc(member) or '').splitlines()[0]} |")
    return "\n".join(rows)


def _settings_table() -> str:
    rows = [f"| `{name}` | {_values(each)} | {each.help} | {_needs(each)} |" for name, each in SETTINGS.items()]
    return "\n".join([TABLE_HEADING, "|---|---|---|---|", *rows, ""])


def _values(setting: Setting) -> str:
    others = ", ".join(f"`{choice}`" for choice in setting.choices if choice != setting.default)
    return f"`{setting.default}`" + f" (or {others})" * bool(others)


def _needs(setting: Setting) -> str:
    return (
        setting.scope.description.removeprefix("model=network and ")
        .removeprefix("a scorer and ")
        .replace("any model", "")
    )


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page, encoding="utf-8")
