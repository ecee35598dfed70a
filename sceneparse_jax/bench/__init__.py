"""Speed beside the peers. Each module here that defines `run(data, quick) -> list[Row]` is one benchmark."""

import re
from pathlib import Path


def names() -> list[str]:
    """Found in their source, since importing them would make `--help` wait for JAX."""
    modules = sorted(Path(__file__).parent.glob("*.py"))
    return [module.stem for module in modules if re.search(rb"^def run\(", module.read_bytes(), re.MULTILINE)]
