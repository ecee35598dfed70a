"""The flags that several verbs share."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from absl import flags

from sceneparse_jax.errors import InputError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from sceneparse_jax.data.dataset import Dataset

OVERRIDE = "config_override"  # collects every --config.KEY=VALUE, whose names absl cannot know beforehand

_DATA_OPTIONS = ("splits", "fold", "images", "masks", "classes", "unknown", "unlabelled", "group_by_folder")


def define_data_flags(flag_values: flags.FlagValues, *, required: bool = True) -> None:
    def text(name: str, help: str, required: bool = False) -> None:
        flags.DEFINE_string(name, None, help, flag_values=flag_values, required=required)

    text("data", "The data set's folder.", required)
    text("splits", "A folder of lists of names: train.txt, val.txt, test.txt.")
    flags.DEFINE_integer("fold", None, "Test on this one of five seeded folds, 0 to 4.", flag_values=flag_values)
    text("images", "The folder of images, where the layout is ambiguous.")
    text("masks", "The folder of masks, where the layout is ambiguous.")
    text("classes", "The class table, where the data set has none or several.")
    text("unknown", "The mask value that means unknown.")
    text("unlabelled", "What the pixels outside every polygon are: background (the default) or unknown.")
    flags.DEFINE_bool(
        "group_by_folder", False, "Keep each subfolder on one side of every split.", flag_values=flag_values
    )


def load_data(flag_values: flags.FlagValues) -> "Dataset":
    from sceneparse_jax.data import load_dataset

    return load_dataset(flag_values.data, **data_options(flag_values))


def data_options(flag_values: flags.FlagValues) -> dict:
    """The keywords of `load_dataset` that were given."""
    return {name: flag_values[name].value for name in _DATA_OPTIONS if flag_values[name].present}


def define_config_flags(flag_values: flags.FlagValues, default: str = "default") -> None:
    flags.DEFINE_string("config", default, "A config's name, such as classic, or its file.", flag_values=flag_values)
    flags.DEFINE_multi_string(
        OVERRIDE, [], "Changes one setting, as in --config.pso.particles=50.", flag_values=flag_values
    )


def load_config(flag_values: flags.FlagValues) -> "ConfigDict":
    from sceneparse_jax.config import get_config, override

    settings = dict(pair.split("=", 1) for pair in getattr(flag_values, OVERRIDE))
    return override(get_config(flag_values.config), settings)


def define_rules_flag(flag_values: flags.FlagValues, help: str = "A rules.toml. Its rules always hold.") -> None:
    flags.DEFINE_string("rules", None, help, flag_values=flag_values)


def define_output_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The folder to write to.", flag_values=flag_values, required=True)
    flags.DEFINE_bool("arrays", False, "Also write NAME.npz with labels, regions and scores.", flag_values=flag_values)


def respell(arguments: Iterable[str], flag_values: flags.FlagValues) -> Iterator[str]:
    """Puts `--config.KEY=VALUE`, `--config.KEY VALUE` and `--dashed-names` in the form that absl parses."""
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        if argument == "--":
            yield from (argument, *rest)
        elif name.startswith("--config.") and OVERRIDE in flag_values:
            if not equals and (value := next(rest, "--")).startswith("--"):
                raise InputError(f"{name} needs a value, as in {name}=VALUE.")
            yield f"--{OVERRIDE}={name.removeprefix('--config.')}={value}"
        elif name.startswith("--"):
            yield f"--{name[2:].replace('-', '_')}{equals}{value}"
        else:
            yield argument
