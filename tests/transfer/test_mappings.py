"""Intertask mappings, Biased Value Transfer, and the verdict on a transfer."""

import pickle

import numpy as np
import pytest

import fastrl as fr
from fastrl import transfer
from fastrl.planning import optimal
from fastrl.transfer import Mapping, biased_value_transfer
from tests.random_mdps import random_mdp

SOURCE, TARGET, ARMS = fr.envs.transfer_bandits()


def heuristic(name):
    return biased_value_transfer(fr.solve(SOURCE).q, Mapping(0, ARMS[name]), TARGET)


@pytest.mark.parametrize(
    ("name", "w", "alpha", "pruned"),
    [
        ("BAD", [0.12, 0.12, 0.12, 0.82, 0.82, 0.9], 0.68, 0),
        ("AH", [0.9, 0.82, 0.82, 0.12, 0.12, 0.12], 0, 3),
        ("WAH", [0.12, 0.82, 0.12, 0.12, 0.12, 0.9], 0.02, 4),
    ],
)
def test_the_bandits_known_answers(name, w, alpha, pruned):
    np.testing.assert_allclose(heuristic(name), [w])
    assert transfer.weakness(TARGET, heuristic(name)) == pytest.approx(alpha)
    assert transfer.pruned_pairs(TARGET, heuristic(name)) == pruned


@pytest.mark.parametrize(
    ("source", "target", "error"),
    [("reset_chain", "double_reset", 0.155354), ("red_herring", "taxi", 10.824625)],
)
def test_the_good_mappings_known_errors(source, target, error):
    source, target = fr.envs.make(source), fr.envs.make(target)
    w = biased_value_transfer(fr.solve(source).q, Mapping.nearest(source, target), target)
    assert abs(w - fr.solve(target).q)[~target.terminal].max() == pytest.approx(error, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_nearest_and_random_mappings_join_pairs_that_can_be_taken(seed):
    source, target = random_mdp(seed), random_mdp(seed + 100)
    usable, nearest = target.outcomes.allowed, Mapping.nearest(source, target)
    for mapping in nearest, Mapping.random(source, target, seed=seed):
        assert (mapping.mapped == usable).all()
        assert source.outcomes.allowed[mapping.source_state, mapping.source_action][usable].all()
    offered = np.where(source.outcomes.allowed, optimal(source).q, np.inf).ravel()
    first_nearest = abs(offered - optimal(target).q[usable][:, None]).argmin(axis=1)
    chosen = nearest.source_state * source.n_actions + nearest.source_action
    assert (chosen[usable] == first_nearest).all()


def test_every_way_to_write_a_mapping_agrees():
    target = fr.envs.reset_chain(3, 2)
    state, action = [[1, -1], [0, -1], [0, -1]], [[4, -1], [4, -1], [4, -1]]
    for mapping in (
        Mapping(state, action),
        Mapping([1, 0, 0], [4, -1]),
        Mapping.from_function(lambda s, a: None if a else (int(s == 0), 4), target),
        pickle.loads(pickle.dumps(Mapping(state, 4))),
    ):
        assert (mapping.source_state.tolist(), mapping.source_action.tolist()) == (state, action)


def test_the_bias_and_the_cap_are_the_targets():
    target = fr.envs.bandit([-1, 3, 0, 0], bernoulli=False, gamma=0.5)
    given = [[-2, 5.5, -np.inf]], Mapping(0, [0, 1, 2, -1]), target, 0.25
    assert biased_value_transfer(*given).tolist() == [[0, 6, 6, 6]]
    assert biased_value_transfer(*given, v_max=3).tolist() == [[0, 3, 3, 3]]
    costs = fr.envs.bandit([-1, -2], bernoulli=False, gamma=0.9)
    assert biased_value_transfer([[0]], Mapping(0, [0, -1]), costs).tolist() == [[-1, -1]]


def test_table_6_1():
    row = [transfer.outcome(0, complexity, 10) for complexity in (5, 10, np.inf)]
    assert row == ["positive", "neutral", "negative"]
    assert {transfer.outcome(0.3, complexity, 10) for complexity in (5, 10, 20)} == {"negative"}


def test_verdicts_on_runs():
    starts = {"none": None, "AH": heuristic("AH"), "lossy": [[0, 0, 1, 0, 0, 0]]}
    agents = [fr.agents.RMax(m=50, initial_q=w, label=name) for name, w in starts.items()]
    results = fr.run(TARGET, agents, seeds=20, epsilon=0.1, until="settled", leap=False)
    none, helped, lossy = results.cells
    assert transfer.verdict(helped, none)[:2] == ("positive", False)
    assert transfer.verdict(none, helped)[:2] == ("negative", False)
    assert transfer.verdict(none, none)[:2] == ("neutral", False)
    assert transfer.verdict(lossy, none)[:3] == ("negative", True, (1, 0))
    with pytest.raises(ValueError, match="must be one cell"):
        transfer.verdict(results, none)
    with pytest.raises(ValueError, match="at least 5"):
        transfer.verdict(helped.select(seed=range(3)), none)
    unfinished = fr.run(TARGET, agents[0], seeds=5, epsilon=0.1, steps=10)
    with pytest.raises(ValueError, match="5 of the baseline runs have no final"):
        transfer.verdict(helped, unfinished)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Mapping([0.5], [0]), "neither an index nor -1"),
        (lambda: Mapping([-2], [0]), "neither an index nor -1"),
        (lambda: Mapping(np.zeros((2, 3)), np.zeros((3, 2))), "differ in shape"),
        (lambda: Mapping.from_function(lambda s, a: a, TARGET), r"gives 0 for \(0, 0\)"),
        (
            lambda: biased_value_transfer([[0]], [0] * 6, TARGET),
            "must be a fastrl.transfer.Mapping",
        ),
        (lambda: biased_value_transfer([[0]], Mapping(0, [0]), TARGET), "for a target of shape"),
        (lambda: biased_value_transfer([[0]], Mapping(0, range(6)), TARGET), r"sends \(0, 1\)"),
        (lambda: biased_value_transfer([[np.nan]], Mapping(0, [0] * 6), TARGET), "is nan"),
        (lambda: biased_value_transfer([[0]], Mapping(0, [0] * 6), TARGET, 2), "beta must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_e22_the_bias_must_cover_the_error_of_the_source_values():
    target, mapping = fr.envs.bandit([0.8, 0.6]), fr.transfer.Mapping(0, [0, 1])
    for beta, loss in (0, 0.2), (0.3, 0):
        w = fr.transfer.biased_value_transfer([[0.5, 0.6]], mapping, target, beta)
        agent = fr.agents.RMax(m=1000, initial_q=w)
        runs = fr.run(target, agent, seeds=5, epsilon=0.1, until="settled").runs
        np.testing.assert_allclose(runs["loss"], loss, atol=1e-9)
