"""Envelopes, exploration tables and heuristics, with corrections E10, E12 and E13."""

import numpy as np
import pytest

import fastrl as fr
from fastrl import transfer
from tests.random_mdps import random_mdp

SEEDS = pytest.mark.parametrize("seed", range(25))


def one_state(rewards, gamma):
    return fr.envs.bandit(rewards, bernoulli=False, gamma=gamma)


def test_e14_the_nice_set_adds_the_next_value_to_the_reward():
    mdp = one_state([1, 0.5, 0], 0.9)  # At q = 10 the residuals are 0, .5 and 1.
    assert transfer.nice_set(mdp, 10, 0.16).tolist() == [[True, False, False]]
    assert transfer.nice_set(mdp, 10, 0.5 / 3).tolist() == [[True, True, False]]
    for given in {"q": [[-np.inf, 6, 5]]}, {"q": [[10, 6, 5]], "exploration_table": [[0, 1, 1]]}:
        assert transfer.nice_set(mdp, epsilon1=0, **given).tolist() == [[False, False, True]]
    for q, message in (-np.inf, "every allowed action"), (np.nan, "finite"), ([1, 2], "shape"):
        with pytest.raises(ValueError, match=message):
            transfer.nice_set(mdp, q, 0.1)


@SEEDS
def test_the_nice_set_holds_the_optimal_values_and_loses_a_pair_that_is_raised(seed):
    mdp = random_mdp(seed)
    mdp = mdp.replace(terminal_values=3.0 * mdp.terminal)
    q, usable = fr.solve(mdp).q.copy(), mdp.outcomes.allowed
    assert (transfer.nice_set(mdp, q, 1e-6) == usable).all()
    q[0, q[0].argmax()] += 1
    assert np.argwhere(usable & ~transfer.nice_set(mdp, q, 1e-3)).tolist() == [[0, q[0].argmax()]]


def visits(mdp, agent, steps):
    return fr.run(mdp, agent, seeds=5, steps=steps, keep="visits", leap=False).array("visits")


def test_an_envelope_holds_states_strictly_above_the_percentile():
    counts = np.array([0, 9, 1, 1, 5])
    assert transfer.envelope_from_visits(counts, 75).tolist() == [0, 1, 0, 0, 0]
    assert transfer.envelope_from_visits(counts, 50).tolist() == [0, 1, 0, 0, 1]
    by_pair = np.stack([counts, 0 * counts], axis=1)
    for shaped in by_pair, np.stack([by_pair] * 3):
        assert transfer.envelope_from_visits(shaped, 50).tolist() == [0, 1, 0, 0, 1]


def test_a_random_envelope_drops_its_share_evenly_and_spares_terminals():
    mdp = fr.envs.red_herring()
    drawn = np.array([transfer.random_envelope(mdp, 0.3, seed=seed) for seed in range(400)])
    assert ((~drawn).sum(axis=1) == 30).all() and drawn[:, mdp.terminal].all()
    assert abs(drawn[:, ~mdp.terminal].mean(axis=0) - 0.7).max() < 0.1
    assert (drawn[7] == transfer.random_envelope(mdp, 0.3, seed=7)).all()
    assert (~transfer.random_envelope(mdp, 0.5, seed=-1, pairs=True)).sum() == 202


def test_optimality_loss_of_a_small_table():
    assert transfer.optimality_loss(one_state([1, 0.5], 0.9), [[0, 1]]) == pytest.approx(5)
    assert transfer.optimality_loss(one_state([1, 0.5], 0.9), [[1, 0]]) == 0


@SEEDS
def test_keeping_one_good_action_loses_at_most_lemma_5_6(seed):
    mdp, alpha = random_mdp(seed), 0.4
    v, q, *_ = fr.solve(mdp)
    good = transfer.good_actions(mdp, alpha)
    assert (good == (q >= v[:, None] - alpha - 1e-7)).all()
    worst = np.where(good, q, np.inf).argmin(axis=1)
    loss = transfer.optimality_loss(mdp, np.eye(mdp.n_actions, dtype=bool)[worst])
    assert loss == pytest.approx((v - fr.evaluate(mdp, worst)).max(), abs=1e-6)
    assert loss <= fr.theory.pruning_loss(mdp.gamma, alpha) + 1e-9
    assert transfer.optimality_loss(mdp, transfer.good_actions(mdp)) == 0


@SEEDS
def test_an_induced_mdp_has_the_values_of_planning_with_fixed_unknown_pairs(seed):
    mdp, rng = random_mdp(seed), np.random.default_rng(seed)
    known, w = rng.random(mdp.allowed.shape) < 0.6, rng.normal(0, 5, mdp.allowed.shape)
    table, v = mdp.to_columns(), np.zeros(mdp.n_states)
    for _ in range(600):
        ahead = table["probability"] * ~table["done"] * v[table["next_state"]]
        q = mdp.rewards.copy()
        np.add.at(q, (table["state"], table["action"]), mdp.gamma * ahead)
        v = np.where(mdp.terminal, 0, np.where(known | ~mdp.allowed, q, w).max(axis=1))
    np.testing.assert_allclose(fr.solve(transfer.induced_mdp(mdp, known, w)).v, v, atol=1e-6)
    assert (fr.solve(transfer.induced_mdp(mdp, known)).v >= fr.solve(mdp).v - 1e-6).all()


def test_e10_r_max_holds_unknown_pairs_at_the_heuristic_and_known_ones_may_rise():
    mdp, w = one_state([0, 1], 0.9), [[0, 10]]
    assert fr.solve(transfer.induced_mdp(mdp, [[0, 0]], w)).q[0, 0] == pytest.approx(9)
    results = fr.run(mdp, fr.agents.RMax(m=1, initial_q=w), seeds=1, steps=5, keep="q")
    assert results.array("q")[0, 0, 0] == 0
    agent = fr.agents.RMax(m=1, initial_q=[[0.5, 0.2]])
    results = fr.run(one_state([0.8, 0.1], 0), agent, seeds=1, steps=5, keep="q")
    assert results.array("q")[0, 0].tolist() == [0.8, 0.2]


@pytest.mark.parametrize("kind", [fr.agents.RMax, fr.agents.DelayedQ])
def test_e12_the_printed_threshold_prunes_an_action_that_is_tried(kind):
    mdp, w = one_state([1, 0.9, 0], 0.9), [[0, 9.9, 9.5]]
    assert transfer.weakness(mdp, w) == pytest.approx(0.1)
    assert transfer.implicit_table(mdp, w, printed=True).tolist() == [[False, True, False]]
    assert transfer.implicit_table(mdp, w).tolist() == [[False, True, True]]
    assert transfer.pruned_pairs(mdp, w) == 1 and transfer.pruned_pairs(mdp, w, 9) == 0
    assert transfer.excess(mdp, w) == pytest.approx(0.9 + 0.5)
    tried = visits(mdp, kind(m=1, epsilon1=0.001, initial_q=w), 1000)[:, 0] > 0
    assert (tried == [False, True, True]).all()


@pytest.mark.parametrize("kind", [fr.agents.RMax, fr.agents.DelayedQ])
def test_no_pair_below_the_corrected_threshold_is_tried(kind):
    pruned = 0
    for seed in range(15):
        mdp, rng = fr.envs.garnet(5, 4, 1, seed=seed, gamma=0.6), np.random.default_rng(seed)
        q = fr.solve(mdp).q
        w = q + rng.uniform(-1, 0.3, q.shape)
        w[range(5), q.argsort(axis=1)[range(5), rng.integers(2, 4, size=5)]] += 1.01
        table = transfer.implicit_table(mdp, w, 1e-3)
        assert not visits(mdp, kind(m=1, epsilon1=1e-4, initial_q=w), 3000)[:, ~table].any()
        pruned += transfer.pruned_pairs(mdp, w, 1e-3)
    assert pruned > 30


def test_e13_alpha_may_not_exist():
    mdp = one_state([0.8, 0.5], 0)
    assert transfer.weakness(mdp, [[0.7, 0.4]]) == np.inf
    assert transfer.pruned_pairs(mdp, [[0.7, 0.4]]) == 0
    assert transfer.weakness(mdp, [[0.7, 0.5]]) == pytest.approx(0.3)
    assert transfer.weakness(one_state([0.1 + 0.2], 0), 0.3) == 0


@SEEDS
def test_weakness_is_the_least_alpha_at_which_every_state_is_admissible(seed):
    mdp, rng = random_mdp(seed), np.random.default_rng(seed)
    q = fr.solve(mdp, tol=1e-12).q
    assert transfer.admissible_states(mdp, mdp.value_range[1]).all()
    assert transfer.weakness(mdp, q) == 0
    assert (transfer.admissible_states(mdp, q - 0.1) == mdp.terminal).all()
    raised = (mdp.allowed + rng.random(q.shape)).argmax(axis=1)
    w = q - 1 + 2 * np.eye(mdp.n_actions)[raised]
    alpha = transfer.weakness(mdp, w)
    assert alpha == pytest.approx((q.max(axis=1) - q[range(len(q)), raised]).max(), abs=1e-9)
    assert transfer.admissible_states(mdp, w, alpha).all()
    assert alpha == 0 or not transfer.admissible_states(mdp, w, alpha * 0.99).all()


def test_e15_the_lock_takes_exponential_time_and_the_chain_does_not():
    def time_to_the_end(mdp):
        moves = mdp.transitions[:-1, 0, :-1]
        return np.linalg.solve(np.eye(len(moves)) - moves, np.ones(len(moves)))[0]

    assert time_to_the_end(fr.envs.reset_chain()) == pytest.approx(17.5)
    assert time_to_the_end(fr.envs.combination_lock()) == pytest.approx(108.686838)
    for n in 15, 30, 60:
        assert time_to_the_end(fr.envs.combination_lock(n)) > (1 / 0.8) ** n
        assert time_to_the_end(fr.envs.reset_chain(n)) == pytest.approx(1.25 * (n - 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mdp: transfer.optimality_loss(mdp, [[0, 0]]), "no allowed action in state 0"),
        (lambda mdp: transfer.optimality_loss(mdp, [1, 0]), r"must have shape \(1, 2\)"),
        (lambda mdp: transfer.weakness(mdp, [[0, np.nan]]), r"heuristic\[0, 1\] is nan"),
        (lambda mdp: transfer.weakness([[0, 1]], mdp), "must be an MDP"),
        (lambda mdp: transfer.weakness(mdp.replace(gamma=1), 0), "not finite"),
        (lambda mdp: transfer.good_actions(mdp, -1), "alpha must be at least 0"),
        (lambda mdp: transfer.induced_mdp(mdp.replace(gamma=1), [[0, 1]]), "gamma below 1"),
        (lambda mdp: transfer.random_envelope(mdp, 30, seed=0), "share must be"),
        (lambda mdp: transfer.envelope_from_visits([3, 3, 3]), "No state has more visits"),
        (lambda mdp: transfer.envelope_from_visits([3, -1]), "must be counts"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(one_state([1, 0.5], 0.9))
