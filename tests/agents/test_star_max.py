"""STAR-MAX, Q-learning in an envelope, and recovery rules (correction E11)."""

import numpy as np
import pytest

import fastrl as fr
from fastrl.agents import QLearning, RMax, StarMax
from tests.random_mdps import random_mdp
from tests.twins import core_agents as twins

GRID, BAND, RULE = (
    fr.envs.gridworld(7),
    fr.envs.gridworld_envelope(7),
    fr.envs.gridworld_recovery(7),
)


def confinement(allowed, seed):
    """An envelope of states or, for odd seeds, of pairs; its pairs; and a rule."""
    rng = np.random.default_rng(seed)
    envelope = rng.random(allowed.shape[: 1 + seed % 2]) < 0.6
    envelope[0] = True
    pairs = envelope.reshape(len(allowed), -1) & allowed
    return envelope, pairs, (allowed + rng.random(allowed.shape)).argmax(axis=1)


def final_q(mdp, agent, seed, steps):
    return fr.run(mdp, agent, seeds=[seed], steps=steps, keep="q", leap=False).array("q")[0]


@pytest.mark.parametrize("seed", range(10))
def test_a_full_envelope_is_r_max_step_for_step(seed):
    mdp = random_mdp(seed)
    full = np.ones(mdp.allowed.shape[: 1 + seed % 2], bool)
    expected = fr.trace(mdp, RMax(m=3), seed=seed, steps=500)
    assert fr.trace(mdp, StarMax(m=3, envelope=full), seed=seed, steps=500).equals(expected)
    assert fr.trace(mdp, StarMax(m=3), seed=seed, steps=500).equals(expected)


@pytest.mark.parametrize("seed", [pytest.param(3, marks=pytest.mark.nojit), *range(4, 30)])
def test_star_max_follows_algorithms_6_and_7(seed):
    mdp = random_mdp(seed)
    envelope, pairs, rule = confinement(mdp.allowed, seed)
    agent = StarMax(m=3, epsilon1=1e-7, envelope=envelope, recovery=rule)
    twin = twins.RMax(twins.first_q(mdp, np.where(pairs, *mdp.value_range[::-1])), mdp.gamma, 3)
    for row in fr.trace(mdp, agent, seed=seed, steps=300).to_pylist():
        s, a = row["state"], row["action"]
        if pairs[s].any():
            assert pairs[s, a] and twin.q[s, a] >= twin.q[s].max() - 2e-7
            twin.observe(*row.values())
        else:
            assert a == rule[s]
    np.testing.assert_allclose(final_q(mdp, agent, seed, 300), twin.q, rtol=0, atol=1e-7)


class ConfinedTwin(twins.QLearning):
    def act(self, s):
        return self.rule[s] if self.outside[s] else super().act(s)

    def observe(self, t, s, *rest):
        if not self.outside[s]:
            super().observe(t, s, *rest)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.slow
def test_confined_q_learning_matches_its_twin(seed):
    mdp = random_mdp(seed)
    envelope, pairs, rule = confinement(mdp.allowed, seed)
    (v_min, v_max), outside = mdp.value_range, ~pairs.any(axis=1)
    q = twins.first_q(mdp, np.where(pairs, v_max, v_min), pairs | outside[:, None])
    twin = ConfinedTwin(q, mdp.gamma, seed)
    twin.rule, twin.outside = rule, outside
    agent = QLearning(initial_q=v_max, envelope=envelope, recovery=rule)
    twins.replay(twin, fr.trace(mdp, agent, seed=seed, steps=500))
    expected = twins.first_q(mdp, np.where(pairs, twin.q, v_min))
    np.testing.assert_allclose(final_q(mdp, agent, seed, 500), expected, rtol=1e-12)


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("kind", [StarMax, QLearning])
@pytest.mark.slow
def test_the_contract_holds_in_an_envelope(kind, learned):
    class InAnyTask(kind):
        def fitted(self, task):
            envelope, _, rule = confinement(task.allowed, 2 + learned)
            envelope[1:2] = False
            return kind(envelope=envelope, recovery=None if learned else rule).fitted(task)

    fr.check_agent(InAnyTask, learns=False)


def test_leaping_gives_the_rewards_of_stepping():
    from scipy import stats

    mdp, envelope = fr.envs.garnet(6, 2, 3, seed=2, gamma=0.8), np.arange(6) < 4
    agent, settings = StarMax(m=20_000, envelope=envelope), {"steps": 300_000, "checkpoints": 0}
    leaped, stepped = (
        fr.run(mdp, agent, seeds=100, leap=leap, **settings).runs["reward"]
        for leap in (True, False)
    )
    assert not leaped.equals(stepped)
    assert stats.ks_2samp(leaped, stepped).pvalue > 0.01


def test_a_learned_rule_finds_the_shortest_way_back_where_it_often_is():
    # From the envelope, state 0, the agent falls into state 1. Action 2 returns at once, action 1
    # by way of state 2, and action 0 never.
    mdp = fr.MDP(np.eye(3)[[[1, 1, 1], [1, 2, 0], [0, 0, 0]]], np.eye(3)[0], 0.9)
    agent = StarMax(m=1, envelope=[True, False, False])
    results = fr.run(mdp, agent, seeds=30, steps=300, keep="policy")
    assert (results.array("policy")[:, 1] == 2).all()
    assert set(results.runs["agent_recovery"].to_pylist()) == {"learned"}


def test_a_learned_rule_ends_the_episode_only_if_there_is_no_way_back():
    for way_back, expected in (0, 1), (1, 0):
        moves = np.eye(3)[[[1, 1], [2, way_back], [2, 2]]]
        agent = StarMax(m=1, envelope=[True, False, False])
        mdp = fr.MDP(moves, np.zeros(3), 0.9, terminal=[2])
        policy = fr.run(mdp, agent, seeds=20, steps=300, keep="policy").array("policy")
        assert (policy[:, 1] == expected).all()


def test_a_learned_rule_keeps_most_of_the_gain_over_r_max():
    mdp, band = fr.envs.gridworld(17), fr.envs.gridworld_envelope(17)
    rules = [fr.envs.gridworld_recovery(17), "learned"]
    agents = [RMax(m=5), *(StarMax(m=5, envelope=band, recovery=rule) for rule in rules)]
    results = fr.run(mdp, agents, seeds=20, episodes=100, horizon=1000, criterion="discounted")
    plain, given, learned = (np.median(cell.runs["reward"]) for cell in results.cells)
    assert learned - plain > (given - plain) / 2 > 0


def test_a_rule_that_loops_does_not_hang_an_episode_budget():
    agent = StarMax(m=1, envelope=np.arange(49) == 1, recovery=np.zeros(49, int))
    results = fr.run(fr.envs.gridworld(7, slip=0), agent, seeds=2, episodes=5)
    assert results.runs["status"].to_pylist() == ["endless_episode"] * 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"envelope": BAND[:-1]}, r"envelope has shape \(48,\)"),
        ({"envelope": np.flatnonzero(BAND)}, "true or false"),
        ({"envelope": GRID.terminal}, "holds no pair"),
        ({"recovery": RULE}, "has none"),
        ({"envelope": BAND, "recovery": RULE[:-1]}, "recovery has shape"),
        ({"envelope": BAND, "recovery": RULE + 4}, r"State 2 is outside.*recovery\[2\] = 5"),
        ({"envelope": BAND, "recovery": RULE / 2}, "not an action"),
        ({"envelope": BAND, "recovery": np.ones((49, 4))}, "one action for each state"),
        ({"envelope": BAND, "recovery": "learnt"}, "Did you mean 'learned'"),
    ],
)
@pytest.mark.parametrize("kind", [StarMax, QLearning])
def test_bad_input_is_named(kind, given, message):
    with pytest.raises(ValueError, match=message):
        fr.run(GRID, kind(**given), seeds=1, steps=1)


def test_a_rule_may_be_partial_and_an_envelope_needs_a_discount():
    partial, whole = (StarMax(envelope=BAND, recovery=r) for r in (np.where(BAND, -1, RULE), RULE))
    assert fr.trace(GRID, partial, steps=200).equals(fr.trace(GRID, whole, steps=200))
    with pytest.raises(ValueError, match="gamma below 1"):
        fr.run(GRID.replace(gamma=1), QLearning(envelope=BAND), seeds=1, steps=1)


@pytest.mark.nojit
def test_a_learned_rule_takes_only_allowed_actions_and_settles():
    mdp = fr.envs.garnet(5, 3, 2, seed=0).replace(allowed=~np.eye(5, 3, dtype=bool))
    agent = StarMax(m=2, envelope=np.arange(5) < 2)
    results = fr.run(mdp, agent, seeds=2, until="settled", keep="visits", leap=False)
    assert set(results.runs["status"].to_pylist()) == {"settled"}
    assert not results.array("visits")[:, ~mdp.allowed].any()
