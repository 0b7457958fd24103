"""`MDP.from_function`, outcomes keyed by names, and names that are not text."""

import enum
import itertools
import pickle
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastrl as fr
from fastrl.mdp import limits, search
from fastrl.mdp.files import SUFFIXES
from tests.random_mdps import random_mdp

SAMPLES = Path(__file__).parent / "samples"


def walk(state, move):
    row, column = state
    cell = row, max(column + move, 0)
    return [(0.75, cell, -1, cell == (0, 3)), (0.25, state, -2, False)]


def named_walk():
    return fr.MDP.from_function(walk, (0, 1), [1, -1], 1, terminal_values={(0, 3): 10})


def test_states_are_found_and_named():
    mdp = named_walk()
    assert mdp.state_names == ((0, 1), (0, 2), (0, 0), (0, 3)) and mdp.action_names == (-1, 1)
    assert mdp.terminal.tolist() == [False, False, False, True]
    assert_allclose(fr.solve(mdp).v, [10 - 10 / 3, 10 - 5 / 3, 5, 10])
    assert "start (0, 1)" in repr(mdp)


@pytest.mark.parametrize("seed", range(40))
def test_a_function_gives_the_mdp_that_its_columns_do(seed, monkeypatch):
    monkeypatch.setattr(search, "_BATCH", seed % 8)
    mdp, table, calls = random_mdp(seed), {}, Counter()
    for s, a, *outcome in zip(*(c.tolist() for c in mdp.to_columns().values()), strict=True):
        next_state, probability, reward, done = outcome
        table.setdefault(s, {}).setdefault(a, []).append((probability, next_state, reward, done))

    def step(state, action):
        calls[state, action] += 1
        yield from table[state][action]

    start = dict.fromkeys(reversed(table), 1 / len(table))
    built = fr.MDP.from_function(step, start, table.get, mdp.gamma)
    assert set(calls.values()) == {1}
    columns = built.to_columns()
    for name, known in ("state", "state"), ("next_state", "state"), ("action", "action"):
        columns[name] = np.array(getattr(built, f"{known}_names"))[columns[name]]
    for name, column in mdp.to_columns().items():
        assert_array_equal(columns[name], column)


def test_numbers_are_sorted_and_mean_names():
    def step(x, move):
        return [(1, x + move, 1, False)]

    mdp = fr.MDP.from_function(step, 2, [1, -1], 0.5, terminal=[4, 1], terminal_values={1: 8})
    assert mdp.state_names == (1, 2, 3, 4)
    assert_allclose(fr.solve(mdp).v, [8, 5, 3.5, 0])
    assert_array_equal(mdp.start, [0, 1, 0, 0])
    for start in 3, "3", {3: 1}:
        assert_array_equal(mdp.replace(start=start).start, [0, 0, 1, 0])
    with pytest.raises(ValueError, match="Unknown start state 0"):
        mdp.replace(start=0)


@pytest.mark.parametrize(
    "ending",
    [
        {"terminal": [("x", 2)]},
        {"terminal": {("x", 2)}},
        {"terminal": lambda state: state[1] == 2},
        {"actions": lambda state: {"go"} if state[1] < 2 else []},
    ],
)
def test_terminal_states_are_not_searched_from(ending):
    def step(state, action):
        return [(1, ("x", state[1] + 1), 1, False), (0, ("never", 0), 0, False)]

    mdp = fr.MDP.from_function(step, ("x", 0), **{"actions": ["go"], "gamma": 1} | ending)
    assert fr.solve(mdp).v.tolist() == [2, 1, 0]


def test_a_state_that_a_done_outcome_enters_first_is_still_searched_from():
    steps = {"a": [(0.5, "c", 0, True), (0.5, "b", 0, False)], "b": [(1, "c", 0, False)]}
    mdp = fr.MDP.from_function(lambda s, a: steps.get(s, [(1, None, 4, True)]), "a", ["go"], 1)
    values = dict(zip(mdp.state_names, fr.solve(mdp).v, strict=True))
    assert values == {"a": 2, "b": 4, "c": 4, None: 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step": lambda s, a: None}, r"step\(0, 'go'\) must list \(probability.*not None"),
        ({"step": lambda s, a: (1, 0, 0, False)}, "must list .* not 1"),
        ({"step": lambda s, a: {0: 1.0}}, "must list"),
        ({"step": lambda s, a: [(1, (0, 0), 0)]}, r"not \(1, \(0, 0\), 0\)"),
        ({"step": lambda s, a: [(1, [0], 0, False)]}, r"leads to \[0\].*hashable"),
        ({"step": lambda s, a: [(1, np.zeros(2), 0, False)]}, "hashable"),
        ({"step": lambda s, a: [(1, 0, False, -3)]}, "done true or false"),
        ({"step": lambda s, a: [("b", 1, 0, True)]}, "a probability is 'b'"),
        ({"step": lambda s, a: [(0.9, 0, 0, False)]}, "action 'go' sum to 0.9.*normalize=True"),
        ({"step": lambda s, a: [] if s else [(1, 1, 0, False)]}, "state 1, action 'go' sum to 0"),
        ({"step": lambda s, a: [(1, 0, np.nan, False)]}, "state 0, action 'go' is nan"),
        ({"step": {}}, "step must be a function"),
        ({"start": [0, 0]}, "start must be a state"),
        ({"start": {0: 0.5}}, "start sums to 0.5"),
        ({"actions": 2}, "actions must be a list"),
        ({"actions": "go"}, "actions must be a list"),
        ({"actions": lambda s: None}, "actions must be a list"),
        ({"actions": [[0, 1]]}, "hashable"),
        ({"actions": ["go", "go"]}, "twice: state 0, action 'go'"),
        ({"actions": []}, "at least one outcome"),
        ({"terminal": [7]}, "Unknown terminal state 7"),
        ({"terminal": (0, 1)}, "terminal must be a list"),
        ({"normalise": True}, "Did you mean 'normalize'"),
    ],
)
def test_a_faulty_function_is_named(arguments, message):
    given = {"step": lambda s, a: [(1, 0, 0, False)], "start": 0, "actions": ["go"], "gamma": 0.5}
    with pytest.raises((TypeError, ValueError), match=message):
        fr.MDP.from_function(**given | arguments)


def test_the_functions_own_error_gains_the_pair():
    with pytest.raises(ZeroDivisionError) as caught:
        fr.MDP.from_function(lambda s, a: [(1, s - 1, 1 / s, False)], 2, ["go"], 0.5)
    assert caught.value.__notes__ == ["In step(0, 'go')."]


@pytest.mark.parametrize(
    ("step", "start", "message"),
    [
        (lambda s, a: [(1, s + 1, 0, False)], 0, r"over 500,000 states, from 0, 1 to 50\d+, "),
        (lambda s, a: [(1, s + "x", 0, False)], "", "grow without end: '', 'x', 'xx'"),
        (lambda s, a: [(1, (s, a), 0, False)], (), "grow without end"),
        (lambda s, a: [(1, s * 16, 0, False)], 1, "grow without end: 1, 16, 256"),
        (lambda s, a: ((0.5**k, 0, 0, False) for k in itertools.count(1)), 0, "over 99 outcomes"),
    ],
)
def test_a_search_without_end_is_refused(step, start, message, monkeypatch):
    monkeypatch.setattr(limits, "MAX_YIELDED", 99)
    with pytest.raises(ValueError, match=message):
        fr.MDP.from_function(step, start, [0], 0.5)


def test_max_states_is_exact():
    ring = lambda s, a: [(1, (s + 1) % 10, 0, False)], 0, [0], 0.5
    assert fr.MDP.from_function(*ring, max_states=10).n_states == 10
    with pytest.raises(ValueError, match="raise max_states"):
        fr.MDP.from_function(*ring, max_states=9)


def test_outcomes_keyed_by_tuples_and_words():
    P = {(0, c): {"on": walk((0, c), 1), "back": walk((0, c), -1)} for c in range(3)}
    mdp = fr.MDP.from_outcomes(P, 1, start=(0, 1))
    assert mdp.state_names == ((0, 0), (0, 1), (0, 2), (0, 3))
    assert mdp.action_names == ("on", "back") and mdp.start[1] == 1
    assert_allclose(fr.solve(mdp).v, [-5, -10 / 3, -5 / 3, 0])
    ordered = fr.MDP.from_outcomes(P, 1, (0, 1), state_names=mdp.state_names[::-1])
    assert_allclose(fr.solve(ordered).v, [0, -5 / 3, -10 / 3, -5])
    with pytest.raises(ValueError, match="action 'go' leads to state 'hom', which has no entry"):
        fr.MDP.from_outcomes({"home": {"go": [(1, "hom", 0, False)]}}, 0.5)


@pytest.mark.parametrize("sizes", [{}, {"n_states": 4}])
@pytest.mark.parametrize("terminal", [[0, 3], [True, False, False, True]])
def test_terminal_states_need_no_entry(sizes, terminal):
    P = {1: [[(1, 2, -1, False)]], 2: [[(1, 3, 5, False)]]}
    mdp = fr.MDP.from_outcomes(P, 1, 1, terminal=terminal, **sizes)
    assert mdp.state_names is None and fr.solve(mdp).v.tolist() == [0, 4, 5, 0]


def test_outcomes_that_count_from_1_keep_their_numbers_as_names():
    mdp = fr.MDP.from_outcomes({2: [[(1, 2, 1, False)]], 1: [[(1, 2, 0, False)]]}, 0.5, start=2)
    assert mdp.state_names == (1, 2) and mdp.start.tolist() == [0, 1]
    assert_allclose(fr.solve(mdp).v, [1, 2])


@dataclass(frozen=True)
class Place:
    floor: int


Move = enum.Enum("Move", "UP")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ([(0, 1), ("a,b", (2.5, None)), ()], None),
        ([2, 0, 1], None),
        (["word", "(0, 1)", "__import__('os')"], None),
        ([1, "1", (1,)], None),
        ([None, True, -0.5], None),
        ([(np.int64(1), 2), Place(3), Move.UP], [(1, 2), "Place(floor=3)", "Move.UP"]),
    ],
)
def test_names_survive_saving(given, kept, suffix, tmp_path):
    names = {"state_names": given, "action_names": given}
    ends = {"start": given[1], "terminal": [given[0]], "terminal_values": {given[0]: 3}}
    mdp = fr.MDP(np.full((3, 3, 3), 1 / 3), np.eye(3), 0.5, **names, **ends)
    mdp.save(path := tmp_path / f"named{suffix}")
    loaded = fr.MDP.load(path)
    assert repr(loaded.state_names) == repr(loaded.action_names) == repr(tuple(kept or given))
    assert loaded.fingerprint == mdp.fingerprint and loaded.terminal[0]
    assert fr.MDP.load(path, start=given[2]).start[2] == 1
    assert pickle.loads(pickle.dumps(mdp)).state_names == tuple(given)


def test_a_tuple_that_is_no_state_is_not_read_as_positions():
    arrays, names = (np.full((3, 1, 3), 1 / 3), [0, 0, 0], 0.5), [(0, 0), (0, 1), (1, 1)]
    assert fr.MDP(*arrays, state_names=names, terminal=(1, 1)).terminal.tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match=r"Unknown terminal state \(1, 2\)"):
        fr.MDP(*arrays, state_names=names, terminal=(1, 2))


def test_a_saved_csv_without_its_settings_has_the_names_as_text(tmp_path):
    rows = (SAMPLES / "version_3.csv").read_text(encoding="utf-8").splitlines()
    (path := tmp_path / "a.csv").write_text("\n".join(rows).replace('"fastrl"', "note"), "utf-8")
    bare, mdp = fr.MDP.load(path, 1, start=(0, 2)), named_walk()
    assert bare.state_names == tuple(map(str, mdp.state_names)) and bare.start[1] == 1
    assert bare.action_names == ("-1", "1")
    named = fr.MDP.load(path, 1, state_names=mdp.state_names[::-1], start=(0, 2))
    assert named.state_names == mdp.state_names[::-1] and named.start[2] == 1


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_stored_sample_of_version_3(suffix):
    loaded, mdp = fr.MDP.load(SAMPLES / f"version_3{suffix}"), named_walk()
    assert (loaded.state_names, loaded.action_names) == (mdp.state_names, mdp.action_names)
    assert loaded.fingerprint == mdp.fingerprint
