"""The whole job on generated scenes: offline, with nothing to prepare.

It generates a data set and trains on it. It then shows a thin object, a rule and a click, labels
two real photos, and evaluates.

example:
  sceneparse demo --out demo
"""

import importlib.resources
from pathlib import Path

from absl import flags

from sceneparse_jax.cli.flags import define_config_flags, load_config
from sceneparse_jax.cli.results import print_devices, print_evaluation, print_rules, print_written
from sceneparse_jax.cli.train import RESUME as RESUME
from sceneparse_jax.errors import InputError

RULES = b'never = [["sky", "below", "grass"]]\n'
MARKER, UPSIDE_DOWN, TOUR = ".sceneparse-demo", "upside_down.jpg", "tour.png"


def define_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", "demo", "The folder to write to.", flag_values)
    flags.DEFINE_integer("scenes", 60, "How many scenes to generate.", lower_bound=10, flag_values=flag_values)
    define_config_flags(flag_values, default="classic:quick")


def run(flag_values: flags.FlagValues, positional: list[str]) -> int:
    from sceneparse_jax.data import generate_scenes, with_fold, write_dataset
    from sceneparse_jax.experiments.tour import tour
    from sceneparse_jax.pipeline.evaluate import evaluate
    from sceneparse_jax.pipeline.fit import fit
    from sceneparse_jax.pipeline.parse import parse
    from sceneparse_jax.predictions.outputs import label_images
    from sceneparse_jax.report import evaluation_files
    from sceneparse_jax.report.pictures import encode
    from sceneparse_jax.runtime import files
    from sceneparse_jax.runtime.run import read_history

    out, config = Path(flag_values.out), load_config(flag_values)
    if not (out / MARKER).exists() and (
        taken := [n for n in ("data", "rules.toml", UPSIDE_DOWN, TOUR) if (out / n).exists()]
    ):
        raise InputError(f"{out / taken[0]} exists, and the demo would overwrite it. Choose another --out.")
    evaluation_files.refuse_foreign(out)
    files.write_bytes(out / MARKER, b"")
    print_devices()

    data = with_fold(generate_scenes(flag_values.scenes, seed=0, wires=True), 0)
    print(f"\n1. Generating {len(data)} scenes in {out / 'data'}")
    if not (out / "rules.toml").exists():  # written last, so a second run keeps the data and any edits to the rules
        write_dataset(data, out / "data")
        files.write_bytes(out / "rules.toml", RULES)

    print(f"\n2. Training on four fifths of them in {out / 'run'}, under {out / 'rules.toml'}")
    model = fit(data, config, rules=out / "rules.toml", workdir=out / "run")
    print_rules(model)

    print(f"\n3. Drawing what it can do in {out / TOUR}")
    lines, picture = tour(model, data)
    print(*lines, sep="\n")
    files.write_bytes(out / TOUR, encode(picture, "PNG"))

    print("\n4. Labelling two real photos, and a scene upside down.")
    print("The model has seen only drawings, so expect mistakes.")
    files.write_bytes(out / UPSIDE_DOWN, encode(data.examples[0].read()[0][::-1], quality=95))
    photos = {
        "pagoda": Path(str(importlib.resources.files("sklearn.datasets.images") / "china.jpg")),
        "rocket": Path(str(importlib.resources.files("skimage.data") / "rocket.jpg")),
        "upside_down": out / UPSIDE_DOWN,
    }
    status = print_written(label_images(photos, lambda _, path: parse(model, path, scale="fit"), out / "photos"))

    print("\n5. Evaluating")
    evaluation = evaluate(model, data)
    report = evaluation.write(out, "The demo's model, on generated scenes", read_history(out / "run"))
    print_evaluation(evaluation, report)
    return status
