import copy
import math
import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastrl as fr
from fastrl.mdp import Layout, limits
from tests.random_mdps import random_mdp

P = np.array([[[1, 0], [0.2, 0.8]], [[0, 1], [0.6, 0.4]]])
R = np.array([[1.0, 0], [2, 3]])
RNG = np.random.default_rng(0)
WIDE_P, WIDE_R = RNG.dirichlet(np.ones(4), size=(4, 3)), RNG.normal(size=(4, 3, 4))


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def listed(mdp, s, a):
    o, pair = mdp.outcomes, s * mdp.n_actions + a
    rows = zip(o.probability, o.next_state, o.reward, o.done, strict=True)
    return list(rows)[o.first[pair] : o.first[pair + 1]]


def test_attributes():
    mdp = fr.MDP(P.tolist(), R.tolist(), 0.9)
    assert (mdp.n_states, mdp.n_actions, mdp.gamma, mdp.label) == (2, 2, 0.9, "mdp")
    assert_array_equal(mdp.transitions, P)
    assert_array_equal(mdp.rewards, R)
    assert_array_equal(mdp.start, [1, 0])
    assert mdp.is_dense and mdp.allowed.all() and not mdp.episodic and not mdp.terminal.any()
    assert mdp.reward_range == (0, 3)
    assert_allclose(fr.solve(mdp).v, [17.560976, 20], atol=1e-6)


def test_it_is_immutable_and_copies_its_input():
    given = {"start": np.array([1.0, 0]), "allowed": np.ones((2, 2), bool)}
    given |= {"transitions": P.copy(), "rewards": R.copy(), "terminal": np.array([False, True])}
    tags = {"n": 1}
    mdp = fr.MDP(**given, gamma=0.9, tags=tags)
    before = {name: getattr(mdp, name).copy() for name in given}
    assert_array_equal(given["transitions"], P)
    tags["n"] = 2
    for name, array in given.items():
        array[...] = 0
        assert_array_equal(getattr(mdp, name), before[name])
        assert not getattr(mdp, name).flags.writeable
    assert mdp.tags == {"n": 1}
    with pytest.raises(AttributeError, match="replace"):
        mdp.gamma = 0.5
    with pytest.raises(TypeError):
        mdp.tags["n"] = 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": changed(P, (0, 1), 0)}, "state 0, action 1 sum to 0, .*allowed"),
        ({"transitions": changed(P, (1, 1, 0), 0.59998)}, "state 1, action 1 sum to 0.99998"),
        ({"transitions": changed(P, (1, 0, 1), np.nan)}, "state 1, action 0 .* nan"),
        ({"transitions": changed(P, (1, 0, 1), np.inf)}, "state 1, action 0 .* inf"),
        ({"transitions": changed(P, (1, 0), [-0.5, 1.5])}, "state 1, action 0 .* -0.5"),
        ({"transitions": [[[1, 0], [1]], [[1, 0], [1, 0]]]}, "rectangular"),
        ({"transitions": P[0]}, r"shape \(S, A, S\)"),
        ({"transitions": P + 0j}, "real numbers"),
        ({"transitions": np.ones((2, 0, 2))}, "one action"),
        ({"transitions": WIDE_P.swapaxes(0, 1)}, "action_first=True"),
        ({"transitions": WIDE_P, "action_first": True}, "action_first=False"),
        ({"transitions": [sparse.eye(2)] * 2}, "action_first=True"),
        ({"transitions": [sparse.eye(2), sparse.eye(3)], "action_first": True}, "3, 3"),
        ({"transitions": WIDE_P, "rewards": np.zeros((3, 4))}, "transpose"),
        ({"rewards": changed(R, (1, 0), np.nan)}, "state 1, action 0 is nan"),
        ({"rewards": changed(R, (0, 1), np.inf)}, "state 0, action 1 is inf"),
        ({"rewards": changed(P, (1, 0, 1), np.nan)}, "state 1, action 0 is nan"),
        ({"rewards": changed(R, 1, -np.inf)}, "forbidden in state 1"),
        ({"bernoulli": True}, "state 1, action 0 is 2.0.*Bernoulli"),
        ({"bernoulli": "no"}, "true or false"),
        ({"gamma": 1.01}, "gamma"),
        ({"gamma": np.nan}, "gamma"),
        ({"start": 2}, "start must be at most 1"),
        ({"start": -1}, "start must be at least 0"),
        ({"start": 0.5}, "whole number"),
        ({"start": [0.5, 0.6]}, "start sums to 1.1"),
        ({"start": [1.5, -0.5]}, "state 1 the probability -0.5"),
        ({"start": [1]}, r"shape \(2,\)"),
        ({"start": [0.5, 0.5], "terminal": [1]}, "state 1, which is terminal"),
        ({"start": "hom", "state_names": ["home", "away"]}, "Did you mean 'home'"),
        ({"terminal": [0, 1], "rewards": P}, "state 0, which is terminal"),
        ({"terminal": [2]}, "terminal must be at most 1"),
        ({"terminal": [True]}, "terminal mask"),
        ({"transitions": WIDE_P, "rewards": WIDE_R, "terminal": [0, 0, 0, 1]}, "booleans"),
        ({"allowed": [[1, 1], [0, 0]]}, "forbidden in state 1"),
        ({"allowed": [True, True]}, "allowed must have shape"),
        ({"allowed": [[1, 2], [1, 1]]}, "true or false"),
        ({"state_names": ["a", "a"]}, "'a' twice"),
        ({"action_names": ["a"]}, "2 names"),
        ({"label": 3}, "label"),
        ({"tags": {"a": [1]}}, "tags"),
        ({"layout": Layout((1, 1), [[0, 0]], [[0, 0]])}, "layout"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.MDP(**{"transitions": P, "rewards": R, "gamma": 0.9} | arguments)


def test_minus_infinity_forbids_a_pair_whose_row_is_not_checked():
    mdp = fr.MDP(changed(P, (1, 0), np.nan), changed(R, (1, 0), -np.inf), 0.9)
    assert_array_equal(mdp.allowed, [[True, True], [False, True]])
    assert listed(mdp, 1, 0) == [] and mdp.rewards[1, 0] == -np.inf
    assert_allclose(fr.solve(mdp).v, [15.882353, 18.088235], atol=1e-6)
    masked = fr.MDP(P, changed(R, (1, 0), np.nan), 0.9, allowed=mdp.allowed)
    assert masked.fingerprint == mdp.fingerprint


def test_minus_infinity_on_an_impossible_transition_forbids_nothing():
    assert fr.MDP(P, np.where(P > 0, 1.0, -np.inf), 0.9).allowed.all()
    assert not fr.MDP(P, changed(P, (0, 1, 0), -np.inf), 0.9).allowed[0, 1]


@pytest.mark.parametrize("terminal", [1, [1], {1}, [False, True], np.array([1.0])])
def test_a_terminal_state_is_worth_nothing_whatever_its_rows_hold(terminal):
    mdp = fr.MDP(changed(P, 1, np.nan), [[1, 2], [np.nan, -np.inf]], 0.9, terminal=terminal)
    assert listed(mdp, 0, 1) == [(0.2, 0, 2, False), (0.8, 1, 2, True)]
    assert mdp.episodic and mdp.allowed.all() and mdp.reward_range == (0, 2)
    assert_array_equal(mdp.transitions[1], [[0, 1], [0, 1]])
    assert_array_equal(mdp.rewards[1], 0)


def test_float32_rows_are_rescaled():
    mdp = fr.MDP(np.tile(np.float32([0.1, 0.2, 0.7]), (3, 1, 1)), [[0], [0], [1]], 0.9999)
    assert fr.solve(mdp).v[0] == pytest.approx(6999.2999, abs=1e-3)
    sparse_form = fr.MDP.from_columns(0, 0, 0, np.float32([0.1, 0.2, 0.7]), [0, 1, 2], 0.9)
    assert sparse_form.outcomes.probability.sum() == pytest.approx(1, abs=1e-15)


def test_each_shape_of_rewards():
    by_state = fr.MDP(WIDE_P, [1, 2, 3, 4], 0.9)
    assert_array_equal(by_state.rewards, np.repeat([[1], [2], [3], [4]], 3, axis=1))
    by_transition = fr.MDP(WIDE_P, WIDE_R, 0.9)
    assert_allclose(by_transition.rewards, (WIDE_P * WIDE_R).sum(axis=2))
    assert by_transition.reward_range == (WIDE_R.min(), WIDE_R.max())


@pytest.mark.parametrize("rewards", [WIDE_R, WIDE_R[..., 0], WIDE_R[:, 0, 0]])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array, sparse.lil_array])
def test_action_first_forms_give_the_same_mdp(rewards, form):
    def by_action(array):
        return [form(matrix) for matrix in array.swapaxes(0, 1)] if array.ndim == 3 else array

    mdp = fr.MDP(by_action(WIDE_P), by_action(rewards), 0.9, action_first=True)
    assert mdp.fingerprint == fr.MDP(WIDE_P, rewards, 0.9).fingerprint
    assert mdp.is_dense == (form is np.array)


def test_an_empty_sparse_row_needs_forbidding():
    matrices = [sparse.eye(2), sparse.csr_array([[0, 0], [1, 0]])]
    with pytest.raises(ValueError, match=r"state 0, action 1 sum to 0.*allowed"):
        fr.MDP(matrices, R, 0.9, action_first=True)
    assert not fr.MDP(matrices, changed(R, (0, 1), -np.inf), 0.9, action_first=True).allowed[0, 1]


def test_bernoulli_rewards_are_split_into_draws():
    mdp = fr.MDP(np.ones((1, 3, 1)), [[0.25, 0, 1]], 0, bernoulli=True)
    assert listed(mdp, 0, 0) == [(0.75, 0, 0, False), (0.25, 0, 1, False)]
    assert listed(mdp, 0, 1) + listed(mdp, 0, 2) == [(1, 0, 0, False), (1, 0, 1, False)]
    assert_array_equal(mdp.rewards, [[0.25, 0, 1]])


def test_outcomes_are_merged_only_when_equal():
    rows = [(0.25, 0, 1, False), (0.25, 0, 5, False), (0.25, 0, 1, True), (0.25, 0, 1, False)]
    mdp = fr.MDP.from_outcomes([[[*rows, (0, 0, 99, True)]]], 0.9)
    assert listed(mdp, 0, 0) == [(0.5, 0, 1, False), (0.25, 0, 1, True), (0.25, 0, 5, False)]
    assert mdp.rewards[0, 0] == 2 and mdp.reward_range == (0, 5) and not mdp.is_dense


def test_an_action_that_a_state_lacks_is_forbidden():
    mdp = fr.MDP.from_outcomes({1: {1: [(1, 0, 0, False)]}, 0: {0: [(1, 1, 1, False)]}}, 0.9, 1)
    assert_array_equal(mdp.allowed, np.eye(2))
    assert_array_equal(mdp.start, [0, 1])


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([[[(1, 0, 0)]]], r"P\[0\]\[0\] must list \(probability"),
        ([[(1, 0, 0, False)]], r"P\[0\]\[0\] must list \(probability"),
        ([[[(1, 3, 0, False)]]], "state 0, action 0 leads to state 3"),
        ([[[(1, -1, 0, False)]]], "state -1, which has no entry in P"),
        ([[[(1, 0.5, 0, False)]]], "state 0.5, which has no entry in P"),
        ([[[(1, 0, False, 5)]]], "done true or false, not .1, 0, False, 5."),
        ([[[(1, 0, 0, False)], []]], "action 1 sum to 0"),
        ([[[(1.5, 0, 0, False), (-0.5, 0, 0, False)]]], "-0.5"),
        ([[[(1, 0, None, False)]]], "reward is None"),
        ({"a": {}}, "at least one outcome"),
        ([], "at least one outcome"),
    ],
)
def test_bad_outcomes_are_named(outcomes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.MDP.from_outcomes(outcomes, 0.9)


@pytest.mark.parametrize(
    ("rewards", "gamma", "expected"),
    [
        ([-2, -1], 0.9, (-20, -1)),
        ([1, 2], 0.5, (1, 4)),
        ([-1, 0], 1, (-math.inf, 0)),
        ([0, 1], 1, (0, math.inf)),
    ],
)
def test_value_range(rewards, gamma, expected):
    assert fr.MDP([[[1], [1]]], [rewards], gamma).value_range == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(150))
def test_outcomes_keep_the_kernels_contract(seed):
    mdp = random_mdp(seed)
    o, size = mdp.outcomes, mdp.n_states * mdp.n_actions
    kinds = "int64 uint32 float64 float64 bool float64 bool uint32 float64"
    assert [str(array.dtype) for array in o] == kinds.split()
    assert all(array.flags.c_contiguous and not array.flags.writeable for array in o)
    assert_array_equal(o.allowed, mdp.allowed & ~mdp.terminal[:, None])
    pair = np.repeat(np.arange(size), np.diff(o.first))
    dense = np.zeros((size, mdp.n_states))
    np.add.at(dense, (pair, o.next_state), o.probability)
    assert_allclose(dense, (mdp.transitions * o.allowed[..., None]).reshape(size, -1))
    assert_allclose(mdp.transitions.sum(axis=2), 1)
    mean = np.bincount(pair, o.probability * o.reward, size)
    assert_allclose(mean, o.mean_reward.ravel(), atol=1e-14)
    assert (o.probability > 0).all() and o.done[mdp.terminal[o.next_state]].all()
    assert mdp.episodic == o.done.any()
    assert mdp.reward_range[0] <= o.reward.min() <= o.reward.max() <= mdp.reward_range[1]


@pytest.mark.parametrize("seed", range(80))
def test_content_alone_decides_the_fingerprint(seed):
    mdp = random_mdp(seed)
    columns = mdp.to_columns()
    order = np.random.default_rng(seed).permutation(len(columns["state"]))
    names = "gamma", "start", "terminal", "allowed", "bernoulli", "n_states", "n_actions"
    shuffled = fr.MDP.from_columns(
        **{name: column[order] for name, column in columns.items()},
        **{name: getattr(mdp, name) for name in names},
    )
    for twin in shuffled, pickle.loads(pickle.dumps(mdp, protocol=4)), copy.deepcopy(mdp):
        assert twin.fingerprint == mdp.fingerprint
        for ours, theirs in zip(twin.outcomes, mdp.outcomes, strict=True):
            assert_array_equal(ours, theirs)
            assert not ours.flags.writeable


def test_every_change_of_content_changes_the_fingerprint():
    base = {"transitions": P, "rewards": R / 4, "gamma": 0.9}
    changes = [{}, {"gamma": 0.8}, {"start": 1}, {"terminal": 1}, {"bernoulli": True}]
    changes += [{"allowed": [[1, 0], [1, 1]]}, {"rewards": R}, {"transitions": P[::-1]}]
    assert len({fr.MDP(**base | change).fingerprint for change in changes}) == len(changes)


@pytest.mark.parametrize("seed", range(40))
def test_replace_forbids_as_the_constructor_does(seed):
    mdp = random_mdp(seed)
    allowed = np.eye(mdp.n_actions, dtype=bool)[mdp.allowed.argmax(axis=1)]
    names = "gamma", "start", "terminal", "bernoulli", "n_states", "n_actions"
    built = fr.MDP.from_columns(
        **mdp.to_columns(), **{name: getattr(mdp, name) for name in names}, allowed=allowed
    )
    replaced = mdp.replace(allowed=allowed)
    assert (replaced.fingerprint, replaced.reward_range) == (built.fingerprint, built.reward_range)
    assert_allclose(replaced.transitions, built.transitions)


def test_replace_shares_arrays_and_checks():
    mdp = fr.MDP(P, R, 0.9, allowed=[[1, 0], [1, 1]], label="a", tags={"x": 1})
    other = mdp.replace(gamma=0, start=1)
    assert (other.gamma, other.start[1], other.label, other.tags) == (0, 1, "a", {"x": 1})
    assert other.transitions is mdp.transitions and mdp.gamma == 0.9
    with pytest.raises(ValueError, match="state 0, action 1"):
        mdp.replace(allowed=np.ones((2, 2)))


def test_derived_is_computed_once_and_not_pickled():
    mdp, calls, second_asks = fr.MDP(P, R, 0.9), [], threading.Event()

    def slow(mdp):
        calls.append(mdp)
        second_asks.set()
        threading.Event().wait(0.05)
        return mdp.derived(id)

    thread = threading.Thread(target=lambda: second_asks.wait() and mdp.derived(slow))
    thread.start()
    assert mdp.derived(slow) == id(mdp)
    thread.join()
    assert len(calls) == 1
    assert pickle.loads(pickle.dumps(mdp)).derived(id) != id(mdp)


def test_zeros_are_not_pickled():
    taxi = fr.envs.taxi()
    for mdp in taxi, fr.MDP(taxi.transitions, taxi.rewards, 0.9, start=1, terminal=taxi.terminal):
        pickled = pickle.dumps(mdp)
        assert len(pickled) < mdp.transitions.nbytes / 30
        twin = pickle.loads(pickled)
        assert (twin.fingerprint, twin.is_dense) == (mdp.fingerprint, mdp.is_dense)
        assert_array_equal(twin.transitions, mdp.transitions)


def test_large_sparse_mdps_cost_only_their_outcomes():
    n = 100_000
    tracemalloc.start()
    mdp = fr.MDP([sparse.eye(n)] * 2, [sparse.eye(n)] * 2, 0.9, action_first=True)
    assert mdp.fingerprint and repr(mdp) and mdp.rewards.shape == (n, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    with pytest.raises(ValueError, match=r"160.0 GB.*mdp.outcomes"):
        _ = mdp.transitions


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fr.MDP(np.broadcast_to(1e-5, (10**5, 2, 10**5)), 0, 0.9), "from_columns"),
        (lambda: fr.MDP.from_columns(0, 0, 10**12, 1, 0, 0.9), "without gaps"),
        (lambda: fr.MDP.from_columns(10**5, 10**5, 0, 1, 0, 0.9), "without gaps"),
        (lambda: fr.MDP.from_columns(np.broadcast_to(0, 10**10), 0, 0, 1, 0, 0.9), "outcomes"),
        (lambda: fr.MDP.from_outcomes({0: {10**12: [(1, 0, 0, 0)]}}, 0.9), "without gaps"),
    ],
)
def test_what_cannot_fit_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_stray_large_index_names_the_first_missing_state():
    with pytest.raises(ValueError, match=r"no outcomes for state 1.*without gaps"):
        fr.MDP.from_columns(0, 0, 10**7, 1, 0, 0.9)


def test_a_dense_mdp_refuses_to_list_too_many_outcomes(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OUTCOMES", 5)
    with pytest.raises(ValueError, match="6 outcomes are too many"):
        _ = fr.MDP(P, R, 0.9).outcomes


def test_printing():
    assert repr(fr.envs.taxi()) == (
        "<MDP 'taxi': states 500 (100 terminal), actions 6, gamma 0.95, rewards -10 to 20, "
        "start in 300 states, task episodic>"
    )
    text = "<script>"
    page = fr.MDP(P, R, 0.9, label=text, tags={text: text}, state_names=[text, "b"])._repr_html_()
    assert text not in page and page.count("&lt;script&gt;") == 4


def test_building_imports_nothing_heavy():
    code = (
        "import sys, fastrl; fastrl.envs.taxi().outcomes;"
        "assert not {'numba', 'scipy', 'pyarrow', 'gymnasium'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
