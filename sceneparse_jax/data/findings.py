"""What reading a data set turned up."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sceneparse_jax.errors import InputError


@dataclasses.dataclass
class Findings:
    """Each is one line. Reading goes on past a problem, so that all of them can be listed at once."""

    problems: list[str] = dataclasses.field(default_factory=list)  # the data cannot be used until these are mended
    warnings: list[str] = dataclasses.field(default_factory=list)  # something was left out or guessed
    notes: list[str] = dataclasses.field(default_factory=list)  # how it was read

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))

    def raise_first(self, advice: str = "") -> None:
        if self.problems:
            more = len(self.problems) - 1
            raise InputError(self.problems[0] + (f" (and {more} more{advice})" if more else ""))

    def log_warnings(self) -> None:
        for warning in self.warnings:
            logging.getLogger("sceneparse_jax").warning(warning)


def some(things: Sequence[object], shown: int = 3) -> str:
    """The first few of a list, for a message."""
    rest = f" and {len(things) - shown} more" if len(things) > shown else ""
    return ", ".join(map(str, things[:shown])) + rest
