"""The flags that join several processes into one run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from absl import flags

from sceneparse_jax.errors import InputError

_BY_HAND = ("coordinator", "processes", "process_id")


def define_host_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string("coordinator", None, "On several hosts: the first one's HOST:PORT.", flag_values)
    flags.DEFINE_integer("processes", None, "On several hosts: how many processes.", 1, flag_values=flag_values)
    flags.DEFINE_integer("process_id", None, "On several hosts: this one's number, from 0.", flag_values=flag_values)
    flags.DEFINE_bool("slurm", False, "Under srun: take those three from Slurm.", flag_values)


@contextmanager
def joined(flag_values: flags.FlagValues) -> Iterator[None]:
    """Joins the other processes, if the flags name any. If one of them dies, this one ends with one line."""
    from sceneparse_jax.runtime import hosts

    given = [getattr(flag_values, name) for name in _BY_HAND if flag_values[name].present]
    if given and (flag_values.slurm or len(given) < len(_BY_HAND)):
        raise InputError("give --coordinator, --processes and --process_id together, or --slurm alone.")
    if given:
        hosts.join(*given)
    elif flag_values.slurm:
        hosts.join_slurm()
    try:
        yield
    except (ValueError, RuntimeError) as error:
        if not hosts.lost_contact(error):
            raise
        print("sceneparse: another process has stopped. Start them all again to resume.", file=sys.stderr, flush=True)
        os._exit(1)  # an orderly exit would wait minutes for the dead process, and then abort
