"""Trains a recipe beside its peer and its ablations, and scores them on the test images.

The peer is frozen DINOv2 with a small network and pydensecrf2, if the recipe has pretrained features
and pydensecrf2 is installed. Runs that share --out, on other folds or with other numbers of images,
join in one table and one plot.

example:
  sceneparse compare --data iccv09Data --fold 0 --ablate --out comparison
"""

from pathlib import Path

from absl import flags

from sceneparse_jax.cli.flags import define_config_flags, define_data_flags, load_config, load_data
from sceneparse_jax.cli.results import print_devices
from sceneparse_jax.cli.train import RESUME as RESUME


def define_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The folder to write to: one for each data set.", flag_values, required=True)
    flags.DEFINE_bool("ablate", False, "Also score the recipe with each part taken away.", flag_values)
    flags.DEFINE_integer("train_images", None, "Train on only this many images.", 1, flag_values=flag_values)
    define_config_flags(flag_values)
    define_data_flags(flag_values)


def run(flag_values: flags.FlagValues, positional: list[str]) -> int:
    from sceneparse_jax.experiments.compare import compare, thinned
    from sceneparse_jax.experiments.compare_report import write_comparison
    from sceneparse_jax.report.tables import as_text

    config, data, out = load_config(flag_values), load_data(flag_values), Path(flag_values.out)
    print_devices()
    recipe = Path(flag_values.config.replace(":", "-")).stem
    if flag_values.train_images:
        data = thinned(data, flag_values.train_images, config.seed)
    fold = "" if flag_values.fold is None else f"fold{flag_values.fold}"
    compare(data, config, out / recipe / str(flag_values.train_images or "all") / fold, flag_values.ablate)
    for table in write_comparison(out):
        print(f"\n{table.heading}\n{as_text(table)}")
    print(f"\nReport: {out / 'comparison.html'}")
    return 0
