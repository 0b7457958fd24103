"""The generative sampling model and Phased Q-learning (correction E16)."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from tests.agents.test_generative import agrees
from tests.random_mdps import random_mdp

SMALL = fr.MDP([[[1, 0], [0.2, 0.8]], [[0, 1], [0.6, 0.4]]], [[0.3, 0], [0.6, 1]], 0.5)


def phased_twin(mdp, m, phases, rng):
    """Algorithm 9, a sample at a time, on a dense MDP."""
    v = np.zeros(mdp.n_states)
    for _ in range(phases):
        drawn = rng.random((m, *mdp.rewards.shape, 1))
        next_state = (drawn > mdp.transitions.cumsum(axis=2)).sum(axis=3)
        q = mdp.rewards + mdp.gamma * v[next_state].mean(axis=0)
        v = q.max(axis=1)
    return q


@pytest.mark.parametrize("seed", range(15))
def test_samples_have_the_frequencies_of_the_outcomes(seed):
    mdp, n = random_mdp(seed), 2000
    outcomes, expected = mdp.outcomes, Counter()
    pairs = np.arange(mdp.allowed.size).repeat(np.diff(outcomes.first))
    for pair, s2, chance, r, done in zip(pairs, *outcomes[1:5], strict=True):
        expected[*divmod(pair, mdp.n_actions), r, s2, done] += n * chance
    seen = Counter(zip(*fr.sample(mdp, n=n, seed=seed).to_pydict().values(), strict=True))
    assert seen.keys() <= expected.keys()
    assert all(abs(seen[key] - mean) <= 5 * mean**0.5 + 2 for key, mean in expected.items())


@pytest.mark.nojit
def test_sample_takes_pairs_states_or_actions():
    mdp = SMALL.replace(allowed=[[1, 1], [0, 1]])

    def pairs(*given):
        return fr.sample(mdp, *given, seed=0).select(["state", "action"]).to_pydict()

    assert pairs([1, 0], [1, 0]) == {"state": [1, 0], "action": [1, 0]}
    assert pairs([1, 0]) == {"state": [1, 0, 0], "action": [1, 0, 1]}
    assert pairs(None, 0) == {"state": [0], "action": [0]}
    first, again, other = (fr.sample(mdp, 1, 1, n=50, seed=seed) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_a_batch_of_samples_estimates_the_mdp():
    batch = fr.sample(SMALL, n=20_000, seed=0)
    assert batch.schema == fr.trace(SMALL, fr.agents.QLearning(), steps=1).schema
    np.testing.assert_allclose(
        fr.MDP.estimate(batch, 0.5).transitions, SMALL.transitions, atol=0.01
    )


@pytest.mark.parametrize("n", [5, 10**12])
def test_counts_follow_the_binomial_law(n):
    pairs = np.tile([0, 1], 3000)
    table = fr.sample(SMALL, pairs, 1, n=n, counts=True, seed=0).to_pydict()
    state, count, arrived = (np.array(table[name]) for name in ("state", "count", "next_state"))
    draw = np.append(0, np.diff(state) != 0).cumsum()
    assert count.min() > 0 and (np.bincount(draw, count) == n).all()
    for s, p in (0, 0.8), (1, 0.4):
        found = np.bincount(draw, count * arrived)[s::2]
        assert agrees(found, stats.binom(n, p))
        assert not agrees(found, stats.binom(n, p + 0.1 / n**0.5))


def test_counts_estimate_the_mdp():
    noisy = SMALL.replace(noise=2.0)
    estimated = fr.MDP.estimate(fr.sample(noisy, n=10**12, counts=True, seed=0), 0.5)
    np.testing.assert_allclose(estimated.transitions, SMALL.transitions, atol=1e-5)
    assert 1e-8 < abs(estimated.rewards - SMALL.rewards).max() < 1e-5
    with pytest.raises(ValueError, match="count is -1"):
        fr.MDP.estimate(fr.sample(SMALL, 0, 0, seed=0).append_column("count", [[-1]]), 0.5)


@pytest.mark.slow
def test_phased_q_learning_may_take_more_samples_than_a_run_can_count():
    found = fr.phased_q_learning(SMALL, m=2**62, phases=40)
    assert found.calls == 160 * 2**62
    np.testing.assert_allclose(found.q, fr.solve(SMALL).q, rtol=1e-8)


def test_phased_q_learning_has_the_distribution_of_its_twin():
    rng = np.random.default_rng(0)
    ours = np.array([fr.phased_q_learning(SMALL, m=3, phases=3, seed=s).q for s in range(1500)])

    def least_p(m):
        theirs = np.array([phased_twin(SMALL, m, 3, rng) for _ in range(1500)])
        return stats.ks_2samp(ours.round(9), theirs.round(9)).pvalue.min()

    assert least_p(3) > 0.001 > least_p(6)


@pytest.mark.nojit
def test_e16_each_phase_reads_only_the_last():
    chain = fr.MDP(np.eye(3)[[0, 0, 1], None], [[1], [0], [0]], 0.5)
    assert fr.phased_q_learning(chain, m=1, phases=2).q.ravel().tolist() == [1.5, 0.5, 0]
    assert fr.phased_q_learning(SMALL, epsilon=0.5, delta=0.1)[1:] == (4, 47_255, 16 * 47_255)
    assert fr.phased_q_learning(SMALL.replace(gamma=0), epsilon=0.5, delta=0.1).phases == 1


@pytest.mark.parametrize("seed", range(25))
def test_the_promised_values_are_optimistic_and_accurate(seed):
    mdp = random_mdp(seed)
    q, usable = (
        fr.phased_q_learning(mdp, epsilon=0.1, delta=0.01, seed=seed).q,
        mdp.outcomes.allowed,
    )
    error = q[usable] - fr.solve(mdp).q[usable]
    assert error.min() >= 0 and error.max() <= 0.1
    assert (q[~mdp.allowed] == -np.inf).all() and not q[mdp.terminal].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.sample(SMALL, 2, 0, seed=0), "state must be from 0 to 1, not 2"),
        (lambda: fr.sample(SMALL, [0, 1], [0, 1, 0], seed=0), "do not pair up"),
        (lambda: fr.sample(fr.envs.gridworld(2), 3, seed=0), "State 3 is terminal"),
        (lambda: fr.sample(SMALL.replace(allowed=np.eye(2)), 0, 1, seed=0), "1 is forbidden"),
        (lambda: fr.sample(SMALL, n=1e15, seed=0), "Lower n"),
        (lambda: fr.phased_q_learning(SMALL, m=3), "either epsilon and delta, or m and phases"),
        (lambda: fr.phased_q_learning(SMALL, epsilon=1e-9, delta=0.1), "Raise epsilon"),
        (lambda: fr.phased_q_learning(SMALL.replace(gamma=1), epsilon=1, delta=0.1), "below 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
