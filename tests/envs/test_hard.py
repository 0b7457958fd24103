"""The exact values of the families behind the lower bounds, at several sizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastrl as fr
from fastrl import envs

GAMMAS = [0.5, 0.9, 0.9999]
SIZES = [(1, 2), (7, 3), (2, 40)]


def stay(gamma):
    return (4 * gamma - 1) / (3 * gamma)


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize(("k", "n_actions"), SIZES)
def test_one_of_azars_loops_is_worth_the_gap_more(k, n_actions, gamma):
    mdp = envs.azar(k, n_actions, gap=0.2, seed=3, gamma=gamma)
    assert (mdp.n_states, mdp.outcomes.allowed.sum()) == (k + k * n_actions + 1, 2 * k * n_actions)
    plain, solution = gamma / (1 - gamma * stay(gamma)), fr.solve(mdp)
    assert_allclose(np.sort(solution.q[:k]) - plain, [[0] * (n_actions - 1) + [0.2]] * k, atol=1e-6)
    assert_allclose(np.sort(mdp.transitions[k:-1, 0].diagonal(k))[:-k], stay(gamma))
    assert_array_equal(mdp.transitions[:k].argmax(axis=2).ravel(), k + np.arange(k * n_actions))
    assert_allclose(mdp.start[:k], 1 / k)


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize(("k", "n_actions"), SIZES)
def test_a_wrong_policy_loses_the_gap_in_azars_compact_form(k, n_actions, gamma):
    mdp = envs.azar(k, n_actions, gap=0.2, compact=True, gamma=gamma)
    solution, plain = fr.solve(mdp), 0.75 / (1 - gamma)
    assert mdp.n_states == k + 1
    assert_allclose(solution.v[:k] - plain, 0.2, atol=1e-6)
    assert_allclose(fr.evaluate(mdp, (solution.policy + 1) % n_actions)[:k], plain)


def test_azars_gap_agrees_with_the_papers_alternative():
    gamma, epsilon = 0.99, 0.01
    lead = envs.azar(gap=2 * epsilon, gamma=gamma).transitions[[1, 2], 0, [1, 2]] - stay(gamma)
    assert lead.max() == pytest.approx(
        2 * (1 - gamma * stay(gamma)) ** 2 * epsilon / gamma**2, 1e-3
    )


def test_seeds_move_the_best_choice():
    assert {fr.solve(envs.azar(1, 4, seed=seed)).policy[0] for seed in range(20)} == {0, 1, 2, 3}
    trees = {envs.domingues(n_stages=6, seed=seed).fingerprint for seed in range(50)}
    assert len(trees) == 2 * 2 * 2  # Stages, leaves and actions.


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize(("copies", "n_actions"), SIZES)
def test_the_values_of_wainwright_and_li(copies, n_actions, gamma):
    loop, mdp = 0.75 / (1 - gamma), envs.wainwright(copies, n_actions, gamma=gamma)
    values = np.tile([gamma * loop, loop, loop, 0, 0], copies)
    assert_allclose(fr.solve(mdp).q, values[:, None].repeat(n_actions, axis=1))
    assert_allclose(mdp.transitions[[1, 2], -1, [1, 2]], stay(gamma))
    assert_array_equal(mdp.transitions[0, :2].argmax(axis=1), [1, 2])
    mdp = envs.li(copies, n_actions, gamma=gamma)
    assert_allclose(fr.solve(mdp).v, np.tile([0, loop, loop, 1 / (1 - gamma)], copies))
    assert_array_equal(mdp.outcomes.allowed.sum(axis=1), np.tile([0, n_actions, 1, 1], copies))
    assert_allclose(mdp.transitions[1, :, 1], stay(gamma))


@pytest.mark.parametrize(("depth", "n_actions"), [(1, 2), (1, 30), (3, 3), (4, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_one_choice_in_the_tree_of_domingues_earns_the_gap_more(depth, n_actions, seed):
    mdp = envs.domingues(depth, n_actions, n_stages=13, gap=0.3, seed=seed)
    assert mdp.n_states == 3 + (n_actions**depth - 1) // (n_actions - 1)
    assert fr.solve(mdp).v[0, 0] == pytest.approx(2.3)
    worst = np.zeros(mdp.n_states)
    for stage in mdp.stages[::-1]:
        worst = (stage.rewards + stage.transitions @ worst).min(axis=1)
    assert worst[0] == pytest.approx(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: envs.azar(gap=1, gamma=0.75), "gap must be below 0.75 at gamma 0.75"),
        (lambda: envs.li(gamma=0.2), "gamma must be at least 0.25 and below 1"),
        (lambda: envs.wainwright(gamma=1), "gamma must be at least 0.25 and below 1"),
        (lambda: envs.domingues(depth=5), "n_stages of at least 15"),
        (lambda: envs.domingues(gap=3), "gap must be at least 0 and at most 2"),
        (lambda: envs.domingues(depth=60, n_stages=180), "too many"),
    ],
)
def test_parameters_out_of_range_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
