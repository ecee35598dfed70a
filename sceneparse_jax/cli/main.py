"""The `sceneparse` command: finds the verb, parses its flags, and turns errors into one line."""

import atexit
import difflib
import gc
import importlib
import importlib.metadata
import io
import os
import pkgutil
import re
import sys
import textwrap
from collections.abc import Sequence
from types import ModuleType

from absl import flags

from sceneparse_jax import cli
from sceneparse_jax.cli.flags import SETTING, respell
from sceneparse_jax.errors import InputError
from sceneparse_jax.runtime.interrupts import interruptible
from sceneparse_jax.runtime.memory import keep_freed_memory

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

OVERVIEW = """\
usage: sceneparse VERB [flags]

Labels every pixel of a scene, builds a tree of its parts, and keeps to hard rules.

{verbs}

Start with `sceneparse demo`. `sceneparse VERB --help` shows a verb's flags and an example."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `sceneparse ARGV...` and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may hold what the terminal's code page lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    verbs = find_verbs()
    if name in ("-h", "--help", "help"):
        summaries = (f"  {name:<10}{(verb.__doc__ or '').splitlines()[0]}" for name, verb in verbs.items())
        print(OVERVIEW.format(verbs="\n".join(summaries)))
        return 0
    if name == "--version":
        print("sceneparse", importlib.metadata.version("sceneparse"))
        return 0
    if name not in verbs:
        hint = _hint(difflib.get_close_matches(name, verbs))
        return _fail(f"sceneparse: there is no verb {name!r}.{hint} The verbs are {', '.join(verbs)}.", MISUSED)
    return _run_verb(name, verbs[name], arguments)


def find_verbs() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(cli.__path__))
    modules = {name: importlib.import_module(f"{cli.__name__}.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "define_flags")}


def _run_verb(name: str, verb: ModuleType, arguments: list[str]) -> int:
    flag_values = flags.FlagValues()
    verb.define_flags(flag_values)
    if {"-h", "--help"} & set(arguments):
        print(_help(name, verb, flag_values))
        return 0
    try:
        positional = _parse(verb, flag_values, arguments)
    except InputError as error:
        return _fail(f"sceneparse {name}: {error} See `sceneparse {name} --help`.", MISUSED)
    try:
        with interruptible():
            return _run(verb, flag_values, positional)
    except InputError as error:
        return _fail(f"sceneparse {name}: {error}", FAILED)
    except OSError as error:
        path = error.filename2 or error.filename  # a rename's second name is the one the user knows
        return _fail(f"sceneparse {name}: {f'{path}: {error.strerror}' if path else error}", FAILED)
    except KeyboardInterrupt:
        resume = getattr(verb, "RESUME", "Run the same command to start again.")
        print(file=sys.stderr)  # leaves the progress bar's line
        return _fail(f"sceneparse {name}: stopped. {resume}", INTERRUPTED)


def _run(verb: ModuleType, flag_values: flags.FlagValues, positional: list[str]) -> int:
    from sceneparse_jax.runtime import cache

    cache.use_for_compiled_code()
    with cache.maintained():
        _set_up_jax()
        return verb.run(flag_values, positional)


def _parse(verb: ModuleType, flag_values: flags.FlagValues, arguments: list[str]) -> list[str]:
    """Fills in the flags and returns the other arguments."""
    try:
        positional = flag_values(["sceneparse", *respell(flag_values.read_flags_from_files(arguments))])[1:]
    except flags.UnrecognizedFlagError as error:
        near = [f"--{name}" for name in difflib.get_close_matches(error.flagname, list(flag_values))]
        raise InputError(f"there is no flag --{error.flagname}.{_hint(near)}") from None
    except UnicodeDecodeError:
        raise InputError("the --flagfile is not in this system's encoding. For UTF-8, set PYTHONUTF8=1.") from None
    except flags.Error as error:
        missing = re.findall(r"(--\w+) must have a value other than None", str(error))
        raise InputError(f"give {' and '.join(missing)}." if missing else f"{str(error).rstrip('.')}.") from None
    if positional and not hasattr(verb, "POSITIONAL"):
        raise InputError(f"{positional[0]!r} belongs to no flag.")
    if empty := [name for name in flag_values if flag_values[name].present and flag_values[name].value == ""]:
        raise InputError(f"--{empty[0]} is empty.")  # an unset shell variable must not mean the current folder
    return positional


def _help(name: str, verb: ModuleType, flag_values: flags.FlagValues) -> str:
    usage = f"usage: sceneparse {name} [flags] {getattr(verb, 'POSITIONAL', '')}"
    lines = [usage.rstrip(), "", (verb.__doc__ or "").strip(), "", "flags:"]
    texts = {}
    for flag in (flag_values[key] for key in flag_values):
        default = "" if flag.default is None or flag.default in ("", []) or flag.default is False else flag.default
        if flag.name.startswith(SETTING):
            texts[f"{SETTING}KEY=VALUE"] = "Changes one setting, as in --config.pso.particles=50."
        else:
            texts[flag.name] = flag.help.split(";\n")[0] + (f" Default: {default}." if default != "" else "")
    for label, text in texts.items():
        lines.append(textwrap.fill(text, 100, initial_indent=f"  --{label:<18} ", subsequent_indent=" " * 23))
    return "\n".join(lines)


def _set_up_jax() -> None:
    """Keeps the log quiet and uses every core. The user's own settings win, but for the precision."""
    os.environ["JAX_ENABLE_X64"] = "0"  # models are float32, and the same command must give the same one everywhere
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA's own log; its errors still arrive as exceptions
    # Importing and tracing make millions of objects that never die. Sweeping them, at exit too, takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    keep_freed_memory()

    from sceneparse_jax.runtime.devices import use_all_cores  # JAX reads the environment as it is imported

    use_all_cores()


def _hint(near: Sequence[str]) -> str:
    return f" Did you mean {near[0]}?" if near else ""


def _fail(message: str, status: int) -> int:
    print(" ".join(message.splitlines()), file=sys.stderr)
    return status
