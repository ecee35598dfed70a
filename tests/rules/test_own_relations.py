import pickle

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt
from scipy.spatial.distance import cdist

import sceneparse_jax as sp
from sceneparse_jax.pipeline import refine as refining
from sceneparse_jax.rules import as_rules, broken

NAMES = ["a", "b", "c"]


def within_three(regions, n):
    near = np.zeros((n, n), bool)
    for i in range(n):
        near[i, regions[distance_transform_edt(regions != i) <= 3]] = True
    return near


def far_apart(regions, n):
    columns = [np.flatnonzero((regions == i).any(axis=0)) for i in range(n)]
    return np.array([[a.max() - b.min() > 40 for b in columns] for a in columns])


NEAR, FAR = sp.Relation("near", within_three), sp.Relation("far_right_of", far_apart)


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_breaks_a_rule_exactly_if_a_pair_of_pixels_does(seed):
    mask = np.random.default_rng(seed).choice([-1, 0, 1], (12, 12), p=[0.96, 0.02, 0.02])
    rules = as_rules([("a", NEAR, "b"), ("a", NEAR, "c")], NAMES)
    close = (cdist(np.argwhere(mask == 0), np.argwhere(mask == 1)) <= 3).any()
    assert broken(mask, rules, NAMES) == [rules[0]] * bool(close)


@pytest.mark.slow
def test_it_holds_in_the_pixels_of_the_output_although_the_work_is_done_smaller(monkeypatch):
    monkeypatch.setattr(refining, "WORKING_PIXELS", 24 * 32)
    truth = np.repeat([[0] * 8 + [2] * 48 + [1] * 8], 48, axis=0)
    image, scores = (100 * truth).astype(np.uint8), 4.0 * np.eye(3)[truth] + [0, 0, 1]
    rules = as_rules([("a", "touching", "b"), ("b", FAR, "a")], NAMES)
    assert broken(sp.refine(image, scores, classes=NAMES).labels, rules, NAMES) == [rules[1]]
    result = sp.refine(image, scores, classes=NAMES, rules=rules)
    assert not broken(result.labels, rules, NAMES)
    assert {change.rule for change in result.changes} == {rules[1]}


@pytest.mark.slow
def test_a_saved_model_names_it(tiny_data, brief_config, tmp_path):
    data = sp.load_dataset(tiny_data)
    model = sp.fit(data, brief_config, rules=[("tree", NEAR, "sky")], workdir=tmp_path)
    with pytest.raises(sp.InputError, match=r"unknown relation 'near'.*relations="):
        sp.load(tmp_path)
    assert sp.load(tmp_path, relations=[NEAR]).rules == model.rules
    counts = sp.evaluate(model, data).figures["rules"]["tree never near sky"]
    assert counts["leaves"] > 0 == counts["search"]
    with pytest.raises(sp.InputError, match="the code of a relation"):
        sp.fit(data, brief_config, rules=[("tree", sp.Relation("near", far_apart), "sky")], workdir=tmp_path)


@pytest.mark.parametrize("name", ["near", "Left of"])
def test_two_relations_cannot_share_a_name(name):
    with pytest.raises(sp.InputError, match="two different relations"):
        as_rules([("a", NEAR, "b"), ("a", sp.Relation(name, far_apart), "c")], NAMES)


def test_it_reaches_the_jobs_of_a_sweep_whole():
    assert pickle.loads(pickle.dumps(NEAR)).between is within_three
