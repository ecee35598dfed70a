"""Fits the weights in decide/spread.py to clicks on training images that each model has not seen.

python launch/fit_spread.py --data hearts --workdir runs/hearts-10 --data crops --workdir runs/crops-10
"""

import math

from absl import app, flags

import sceneparse_jax as sp
from sceneparse_jax.data import match_classes
from sceneparse_jax.experiments.clicks import scored_examples
from sceneparse_jax.experiments.spread_weights import fit_weights, mistaken_shapes, sample_clicks

DATA = flags.DEFINE_multi_string("data", None, "A data set's folder. Repeat it for more.", required=True)
WORKDIR = flags.DEFINE_multi_string("workdir", None, "A model of each, from a few of its images.", required=True)
FOLD = flags.DEFINE_integer("fold", 0, "The fold to leave out, of data without a test split.")
IMAGES = flags.DEFINE_integer("images", 12, "The most images from each data set.", lower_bound=1)


def main(_: list[str]) -> None:
    samples = [sample_clicks(mistaken_shapes(IMAGES.value))]
    for folder, workdir in zip(DATA.value, WORKDIR.value, strict=True):
        model, data = sp.load(workdir), sp.load_dataset(folder)
        if not any(example.split == "test" for example in data.examples):
            data = sp.load_dataset(folder, fold=FOLD.value)
        pool = [example for example in match_classes(data, model.classes).examples if example.split != "test"]
        unseen = [example for example in pool if example.digest().image not in model.trained_on]
        samples.append(sample_clicks(scored_examples(model, unseen[:: math.ceil(len(unseen) / IMAGES.value)])))
    print(fit_weights(samples))


if __name__ == "__main__":
    app.run(main)
