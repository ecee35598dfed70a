import functools
import subprocess
import sys

import numpy as np
import optax
import pytest

from sceneparse_jax.runtime.fingerprint import fingerprint

CELL = """
import numpy as np
SCALE, TABLE = 2, {"mask": np.arange(3)}
def helper(x):
    return x + 1
def function(x, power=2):
    return [SCALE * helper(y) ** power * TABLE["mask"] for y in x] or function(x)
"""


def of_cell(text):
    namespace = {}
    exec(text, namespace)
    return fingerprint(namespace["function"])


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 2, {", "= 3, {"), ("arange(3)", "arange(4)"), ("x + 1", "x - 1"), ("power=2", "power=3"), (" or ", " and ")],
)
def test_an_edit_to_anything_that_a_function_uses_changes_it(old, new):
    assert of_cell(CELL.replace(old, new)) != of_cell(CELL)


def test_comments_and_line_numbers_do_not():
    assert of_cell(CELL.replace("def helper", "\n# a remark\ndef helper")) == of_cell(CELL)


def test_values_inside_a_librarys_closures_and_partials_count():
    values = [optax.adam(0.1), optax.adam(0.2), functools.partial(np.add, 1), functools.partial(np.add, 2), 1, 1.0, "1"]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint(optax.adam(0.1)) == fingerprint(optax.adam(0.1))


@pytest.mark.slow
def test_it_is_the_same_in_another_process():
    code = (
        "from sceneparse_jax.runtime.fingerprint import fingerprint; from sceneparse_jax import optim;"
        "from sceneparse_jax.features.descriptors import BUILT_IN;"
        "print(fingerprint(BUILT_IN, optim.lbfgs(3), {'a', 'b'}))"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second
