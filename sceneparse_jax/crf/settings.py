"""What a caller may choose about a search."""

import dataclasses
import numbers

from sceneparse_jax.errors import InputError

SOLVERS = ("beam", "paper", "swendsen_wang", "unconstrained", "relaxed", "logistic")


@dataclasses.dataclass(frozen=True)
class Settings:
    """A solver and its settings. They are hashable, to be a static argument of `jit`.

    Attributes:
        solver: One of `SOLVERS`.
        beam: For `beam`, the labellings that are kept.
        patience: For `beam`, the most moves in a row without a gain before a labelling is left.
        width: For `paper`, `unconstrained` and `logistic`, the paper's B.
        starts: For those three, the number of searches, each from its own start.
        random_starts: For those three, whether to start from random labels and not from the likeliest.
        rounds: For those three, the rounds in a row without a gain before a search stops.
        steps: For `swendsen_wang`, the number of proposals.
        temperature: For `swendsen_wang`. At 1 it samples the posterior itself.
        iterations: For `relaxed`, the steps of projected gradient.

    Raises:
        InputError: If the solver is unknown, or a number is out of range.

    Example:
        >>> settings = sp.crf.Settings("paper", width=5, starts=10)
    """

    solver: str = "beam"
    beam: int = 4
    patience: int = 200
    width: int = 10
    starts: int = 50
    random_starts: bool = False
    rounds: int = 3
    steps: int = 20_000
    temperature: float = 1.0
    iterations: int = 300

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise InputError(f"solver {self.solver!r} is unknown: choose one of {', '.join(SOLVERS)}")
        for name in ("beam", "patience", "width", "starts", "rounds", "steps", "iterations"):
            value = getattr(self, name)
            if not isinstance(value, numbers.Integral) or value < 1:
                raise InputError(f"the search setting {name} is {value!r}: give a whole number of at least 1")
        if not isinstance(self.temperature, numbers.Real) or not self.temperature > 0:
            raise InputError(f"the search setting temperature is {self.temperature!r}: give a number above 0")
