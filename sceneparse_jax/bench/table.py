"""What a benchmark returns, and the table that shows it."""

from collections.abc import Sequence
from typing import NamedTuple

from sceneparse_jax.report.page import Table
from sceneparse_jax.report.tables import as_text


class Row(NamedTuple):
    """One contender on one piece of work."""

    work: str
    contender: str
    seconds: float | None  # steady state; None where the contender is not installed
    compile_seconds: float | None
    figures: dict[str, float | str]


def format_table(rows: Sequence[Row]) -> str:
    """Markdown, so that it reads in a terminal and pastes into the docs."""
    cells = [
        [
            row.work,
            row.contender,
            "not installed" if row.seconds is None else _text(row.seconds),
            "" if row.compile_seconds is None else _text(row.compile_seconds),
            ", ".join(f"{name}: {_text(value)}" for name, value in row.figures.items()),
        ]
        for row in rows
    ]
    return as_text(Table("", ["Work", "Contender", "Seconds", "Compile, s", "Figures"], cells), "github")


def _text(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
