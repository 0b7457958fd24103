import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

from fastrl import envs


@pytest.mark.parametrize("name", envs.ENVIRONMENTS)
def test_what_every_factory_offers(name):
    factory = envs.ENVIRONMENTS[name]
    assert getattr(envs, name) is factory is pickle.loads(pickle.dumps(factory))
    assert {"gamma", "label", "tags"} <= set(inspect.signature(factory).parameters)
    assert f"`{name}(" in (Path(__file__).parents[2] / "docs/environments.md").read_text()
    required = ["SG"] if name == "maze" else []
    assert factory(*required).label == name
    mdp = factory(*required, gamma=0.5, label="mine", tags={"group": "a"})
    assert (mdp.gamma, mdp.label, mdp.tags["group"]) == (0.5, "mine", "a")


def test_parameters_become_tags_and_the_label():
    mdp = envs.reset_chain(1e1, good_action=np.int64(2), gamma=0.9)
    assert mdp.label == "reset_chain(n_states=10, good_action=2)"
    assert mdp.tags == {"n_states": 10, "n_actions": 4, "good_action": 2}


def test_make_takes_ids_and_files(tmp_path):
    lake = envs.make("FrozenLake-v1", is_slippery=False)
    assert (lake.gamma, lake.label) == (0.95, "FrozenLake-v1(is_slippery=False)")
    lake.save(tmp_path / "lake.csv")
    assert envs.make(str(tmp_path / "lake.csv")).fingerprint == lake.fingerprint
    assert envs.make(tmp_path / "lake.csv", gamma=0.5).gamma == 0.5
    (tmp_path / "room.txt").write_bytes(b"\xef\xbb\xbfS.\r\n.G\r\n")
    room = envs.make(tmp_path / "room.txt", slip=0.2)
    assert (room.label, room.fingerprint) == ("room", envs.gridworld(2).fingerprint)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("riverswim", {}, "Did you mean 'river_swim'"),
        ("gridworld", {"sise": 3}, "Did you mean 'size'"),
        ("gridworld", {"size": 1}, "size must be at least 2"),
        ("reset_chain", {"good_action": 4}, "good_action must be at most 3"),
        ("arm", {"links": [1, 0]}, "be positive"),
        ("reset_chain", {"n_states": "5"}, "n_states must be a whole number"),
        ("combination_lock", {"code": [0, 1]}, "each of 15 states"),
        ("combination_lock", {"n_states": 2, "code": [0, 4]}, "code must be at most 3"),
        ("arm", {"links": [1, 0]}, "be positive"),
        ("garnet", {"branching": 21}, "branching must be at most 20"),
        ("lower_bound", {"epsilon": 0.3}, "at most 0.25"),
        ("arm", {"joints": 4}, "joints must be at most 3"),
        ("arm", {"links": [1, 0]}, "be positive"),
        ("bandit", {"means": [0.5, 2]}, "action 1 is 2"),
        ("bandit", {"means": 0.5}, "one mean for each arm"),
    ],
)
def test_bad_parameters_are_named(name, parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        envs.make(name, **parameters)


SIZES = [
    (name, size)
    for name, factory in envs.ENVIRONMENTS.items()
    for size in inspect.signature(factory).parameters
    if size.startswith("n_") or size == "size"
]


@pytest.mark.parametrize(("name", "size"), SIZES)
def test_a_size_that_cannot_fit_is_refused(name, size):
    with pytest.raises(ValueError, match="too many"):
        envs.make(name, **{size: 10**12})
