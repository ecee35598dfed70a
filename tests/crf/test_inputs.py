import numpy as np
import pytest
from scipy import sparse

from sceneparse_jax import crf
from sceneparse_jax.errors import InputError

GOOD = {
    "unary": np.array([[0.0, -1], [0, -2], [0, -3]]),
    "affinity": np.ones((3, 3)),
    "adjacency": np.ones((3, 3), bool),
    "relations": np.ones((1, 3, 3), bool),
    "forbidden": np.array([[[0, 1], [0, 0]]]),
}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("unary", np.zeros(3)),
        ("unary", np.zeros((0, 2))),
        ("unary", np.zeros((9000, 2))),
        ("unary", np.full((3, 2), np.nan)),
        ("unary", np.full((3, 2), np.inf)),
        ("unary", [[0, 1], [0], [0, 1]]),
        ("unary", "scores.npy"),
        ("affinity", np.triu(np.ones((3, 3)))),
        ("affinity", np.full((3, 3), np.nan)),
        ("adjacency", np.ones((2, 2))),
        ("relations", None),
        ("relations", np.ones((3, 3))),
        ("forbidden", np.zeros((2, 2, 2))),
        ("start", [0, 1, -1]),
        ("start", [0, 0.5, 1]),
        ("groups", [[0, 1, 2]]),
        ("likelihood", np.zeros((3, 3))),
        ("seed", -1),
        ("solver", "cplex"),
    ],
)
def test_a_wrong_argument_is_named_in_one_line(name, value):
    with pytest.raises(InputError, match=rf"^{name} [^\n]*$"):
        crf.solve(**GOOD | {name: value})


@pytest.mark.parametrize("setting", [{"beam": 0}, {"starts": 2.5}, {"temperature": float("nan")}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        crf.Settings(**setting)


@pytest.mark.parametrize(
    "change",
    [
        {"affinity": sparse.csr_array(GOOD["affinity"])},
        {"affinity": np.where(np.eye(3), np.inf, 1)},
        {"unary": GOOD["unary"].astype(int).tolist(), "groups": []},
        {"relations": [], "forbidden": []},
    ],
)
def test_other_forms_of_one_problem_give_one_result(change):
    labels, score, feasible = crf.solve(**GOOD | change)
    assert (labels.tolist(), score, feasible) == ([0, 0, 0], 3, True)
