"""Scores the test images without rules, with them, and with only each class's largest piece kept.

python launch/measure_rules.py --data hearts --rules rules.toml --workdir runs/hearts
python launch/measure_rules.py --data hearts --rules rules.toml --scores logits
python launch/measure_rules.py --data hearts --rules rules.toml --unet
"""

from pathlib import Path

from absl import app, flags

import sceneparse_jax as sp
from sceneparse_jax.bench.unet import fit_unet
from sceneparse_jax.data import evaluation_split, match_classes
from sceneparse_jax.experiments.rule_effects import measure, model_outputs, refined_outputs

DATA = flags.DEFINE_string("data", None, "The data set's folder.", required=True)
RULES = flags.DEFINE_string("rules", None, "A rules.toml that is true of its masks.", required=True)
WORKDIR = flags.DEFINE_string("workdir", None, "A model's folder.")
SCORES = flags.DEFINE_string("scores", None, "Or a folder with any network's NAME.npy for each image, to refine.")
UNET = flags.DEFINE_bool("unet", None, "Or train the U-Net of `compare`, and refine its scores.")
flags.mark_flags_as_mutual_exclusive([WORKDIR, SCORES, UNET], required=True)


def main(_: list[str]) -> None:
    whole = sp.load_dataset(DATA.value)
    data = evaluation_split(whole)
    rules = sp.rules.as_rules(RULES.value, data.classes.names)
    if WORKDIR.value:
        model = sp.load(WORKDIR.value)
        data = match_classes(data, model.classes)
        outputs = model_outputs(model, data.examples, rules)
    elif SCORES.value:
        folder = Path(SCORES.value)
        outputs = refined_outputs(lambda each: folder / f"{each.files[0].stem}.npy", data.examples, data.classes, rules)
    else:
        logits = fit_unet([example for example in whole.examples if example.split != "test"], len(data.classes))
        outputs = refined_outputs(lambda each: logits(each.read()[0]), data.examples, data.classes, rules)
    for name, (valid, mean_iou, hausdorff, changed) in measure(outputs, data.classes, rules).items():
        print(f"{name}: {valid:.0%} valid, mean IoU {mean_iou:.2%}, Hausdorff {hausdorff:.1f}, {changed:.2%} changed")


if __name__ == "__main__":
    app.run(main)
