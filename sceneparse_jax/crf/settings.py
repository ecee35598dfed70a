"""What a caller may choose about a search."""

import dataclasses
import numbers

from sceneparse_jax.errors import InputError

SOLVERS = ("beam", "paper", "swendsen_wang", "unconstrained", "relaxed", "logistic")


@dataclasses.dataclass(frozen=True)
class Settings:
    """Hashable, to be a static argument of `jit`. Each solver reads the fields that name it."""

    solver: str = "beam"
    beam: int = 4  # beam: states kept
    patience: int = 200  # beam: the most trials in a row without a gain before a state is left
    width: int = 10  # paper, unconstrained, logistic: the paper's B
    starts: int = 50  # paper, unconstrained, logistic: searches, each from its own start
    random_starts: bool = False  # those three: start from random labels instead of the likeliest
    rounds: int = 3  # those three: rounds in a row without a gain before a search stops
    steps: int = 20_000  # swendsen_wang: proposals
    temperature: float = 1.0  # swendsen_wang: 1 samples the posterior itself
    iterations: int = 300  # relaxed: steps of projected gradient

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise InputError(f"solver {self.solver!r} is unknown: choose one of {', '.join(SOLVERS)}")
        for name in ("beam", "patience", "width", "starts", "rounds", "steps", "iterations"):
            value = getattr(self, name)
            if not isinstance(value, numbers.Integral) or value < 1:
                raise InputError(f"the search setting {name} is {value!r}: give a whole number of at least 1")
        if not isinstance(self.temperature, numbers.Real) or not self.temperature > 0:
            raise InputError(f"the search setting temperature is {self.temperature!r}: give a number above 0")
