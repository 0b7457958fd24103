from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose

import fastrl as fr
from tests.random_mdps import random_mdp


@pytest.mark.parametrize(
    ("name", "arguments", "shape", "values"),
    [
        ("Taxi-v4", {}, (500, 6), (1.729930, 6.327464)),
        ("Taxi-v4", {"is_rainy": True}, (500, 6), (-1.910009, 2.247629)),
        ("CliffWalking-v1", {}, (48, 4), (-9.733158, -12.247898)),
        ("CliffWalkingSlippery-v1", {}, (48, 4), (-18.756831, -46.352672)),
        ("FrozenLake-v1", {}, (16, 4), (0.180472, 0.542026)),
        ("FrozenLake8x8-v1", {}, (64, 4), (0.048250, 0.414640)),
    ],
)
def test_known_values(name, arguments, shape, values):
    mdp = fr.MDP.from_gymnasium(name, 0.95, **arguments)
    assert (mdp.n_states, mdp.n_actions) == shape and mdp.tags == arguments
    found = [fr.solve(mdp.replace(gamma=gamma)).v @ mdp.start for gamma in (0.95, 0.99)]
    assert_allclose(found, values, atol=1e-6, rtol=0)


def test_one_next_state_with_two_rewards():
    mdp = fr.MDP.from_gymnasium("CliffWalking-v1", 0.9, is_slippery=True)
    columns = mdp.to_columns()
    stays = (columns["state"] == 36) & (columns["action"] == 0) & (columns["next_state"] == 36)
    assert columns["reward"][stays].tolist() == [-100, -1]
    assert mdp.transitions[36, 0, 36] == pytest.approx(2 / 3)
    assert mdp.rewards[36, 0] == pytest.approx(-34)


class Doubling(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, 2 * reward, *rest


@pytest.mark.parametrize(
    "wrap",
    [
        Doubling,
        wrappers.FlattenObservation,
        wrappers.Autoreset,
        lambda env: wrappers.TimeLimit(wrappers.ClipReward(env, 0, 0.5), 5),
        lambda env: wrappers.StickyAction(env, 0.5),
    ],
)
def test_wrappers_that_change_the_task_are_refused(wrap):
    with pytest.raises(ValueError, match="wrapper"):
        fr.MDP.from_gymnasium(wrap(gymnasium.make("FrozenLake-v1")), 0.9)


class DearLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


class MovedLake(FrozenLakeEnv):
    def reset(self, **options):
        self.s = super().reset(**options)[0] + 1
        return self.s, {}


class Coin(gymnasium.Env):
    def __init__(self, reward):
        self.P, self.initial_state_distrib = {0: {0: [(1.0, 0, 1.0, True)]}}, [1.0]
        self.reward = reward

    def reset(self, *, seed=None):
        return 0, {}

    def step(self, action):
        return 0, self.reward, True, False, {}


def test_a_step_or_reset_that_p_does_not_describe_is_refused():
    patched, wrapper = FrozenLakeEnv(), gymnasium.Wrapper(FrozenLakeEnv())
    patched.step = wrapper.step = lambda action: (0, 5, True, False, {})
    for env, message in [
        (DearLake(), "overrides step"),
        (MovedLake(), "overrides reset"),
        (patched, "overrides step"),
        (wrapper, "wrapper"),
        (Coin(reward=2), "reward 2 .* does not list"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.MDP.from_gymnasium(env, 0.9)


def test_classes_that_follow_p_load():
    class SmallLake(FrozenLakeEnv):
        def __init__(self):
            super().__init__(desc=["SG"])

    assert fr.MDP.from_gymnasium(SmallLake(), 0.9).n_states == 2
    assert fr.MDP.from_gymnasium(Coin(reward=1), 0.9).rewards[0, 0] == 1


class Tabulated(gymnasium.ObservationWrapper):
    """A lake of two cells, whose observations it renames and lists in a table of its own."""

    def __init__(self, names, weights):
        super().__init__(FrozenLakeEnv(desc=["SG"], is_slippery=False))
        self.names, self.initial_state_distrib = names, weights
        self.P = {
            names[s]: {a: [(p, names[t], r, done)] for a, [(p, t, r, done)] in actions.items()}
            for s, actions in self.env.P.items()
        }

    def observation(self, observation):
        return self.names[observation]


@pytest.mark.parametrize(
    ("names", "weights"),
    [((0, 1), [1, 0]), ((1, 2), [1, 0]), ((1, 2), [0, 1, 0]), (("dry", (0, 1)), [1, 0])],
)
def test_a_table_on_a_wrapper_and_observations_that_are_not_positions(names, weights):
    mdp = fr.MDP.from_gymnasium(wrappers.TimeLimit(Tabulated(names, weights), 5), 0.9)
    assert (mdp.state_names or (0, 1)) == names
    assert fr.solve(mdp).v.tolist() == mdp.start.tolist() == [1, 0]


def test_a_wrappers_table_is_checked_against_its_steps():
    wrong = Tabulated((1, 2), [1, 0])
    wrong.P[1][2] = [(1.0, 2, 5, True)]
    for env, message in [
        (wrong, "does not list"),
        (Tabulated((1, 0), [1, 0]), "began in state 1"),
        (Doubling(Tabulated((0, 1), [1, 0])), "wrapper Doubling"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.MDP.from_gymnasium(env, 0.9)


def test_an_environment_in_harmless_wrappers():
    env = wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1"))
    by_id = fr.MDP.from_gymnasium("FrozenLake-v1", 0.9, label="lake", tags={"x": 1})
    assert fr.MDP.from_gymnasium(env, 0.9).fingerprint == by_id.fingerprint
    assert (by_id.label, by_id.tags) == ("lake", {"x": 1})


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Taxi-v4", {"fickle_passenger": True}, "fickle_passenger"),
        ("CartPole-v1", {}, "no table P.*MDP.estimate.*MDP.from_function"),
        ("FrozenLak-v1", {}, "Did you mean.*FrozenLake"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "5x5"),
    ],
)
def test_what_p_does_not_describe_is_refused(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        fr.MDP.from_gymnasium(name, 0.9, **arguments)


def test_a_flag_given_as_text_is_refused():
    with pytest.raises(TypeError, match="is_rainy='false'"):
        fr.MDP.from_gymnasium("Taxi-v4", 0.9, is_rainy="false")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_to_gymnasium_passes_the_checker_and_comes_back(seed):
    mdp = random_mdp(seed)
    env = mdp.to_gymnasium()
    check_env(env)
    back = fr.MDP.from_gymnasium(env, mdp.gamma)
    assert_allclose(fr.solve(back).v, fr.solve(mdp).v, atol=1e-7)
    assert_allclose(back.start, mdp.start)


def test_to_gymnasium_samples_the_mdp():
    rows = [(0.2, 0, 1, False), (0.3, 1, 2, True), (0.5, 1, 3, False)]
    env = fr.MDP.from_outcomes({0: {1: rows}, 1: {0: rows}}, 0.9, [0.25, 0.75]).to_gymnasium()
    starts, steps = [], Counter()
    for seed in range(2000):
        state, info = env.reset(seed=seed)
        assert info["action_mask"].tolist() == [state, 1 - state]
        starts.append(state)
        steps[env.step(0)[:4]] += 1 / 2000  # Forbidden in state 0, where it acts as action 1.
    assert np.mean(starts) == pytest.approx(0.75, abs=0.04)
    assert steps == pytest.approx({(*row[1:], False): row[0] for row in rows}, abs=0.04)
    with pytest.raises(ValueError, match="action must be from 0 to 1"):
        env.step(-1)
