"""The values and losses of given policies, and planning with a horizon."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastrl as fr
from fastrl.planning import losses, optimal
from fastrl.planning.discounted import initial_arrays, iterate_policies
from fastrl_kernels.planning.policy_iteration import policy_iteration
from tests.random_mdps import random_mdp
from tests.twins import planning as twin

LARGER = [
    fr.envs.garnet(300, 3, 4, gamma=0.999),
    fr.envs.garnet(300, 3, 1, gamma=0.999),
    fr.envs.garnet(100, 2, 60, gamma=0.9),
    fr.envs.gridworld(20, 0.6, gamma=0.999),
    fr.envs.river_swim(200, gamma=0.999),
    fr.envs.taxi(gamma=0.95),
]


@pytest.mark.parametrize("gamma", [None, 0.999, 1.0])
def test_values_match_a_linear_solve(gamma):
    for seed in range(100):
        mdp = random_mdp(seed, gamma)
        weights = twin.random_weights(mdp, np.random.default_rng(seed))
        for policy in (weights, weights.argmax(axis=1)):
            expected = twin.values(mdp, policy)
            try:
                found = fr.evaluate(mdp, policy)
            except ValueError as error:  # It names a state whose value is not finite.
                assert np.isnan(expected[int(re.search(r"state (\d+) ", str(error))[1])])
            else:  # Any such state then loses for ever.
                assert_allclose(found, np.nan_to_num(expected, nan=-np.inf), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("mdp", LARGER, ids=lambda mdp: mdp.label)
def test_larger_chains(mdp):
    weights = twin.random_weights(mdp, np.random.default_rng(0), (3,))
    best, scale = optimal(mdp).v, abs(optimal(mdp).v).max()
    assert_allclose(fr.evaluate(mdp, weights[0]), twin.values(mdp, weights[0]), atol=1e-9 * scale)
    policies = weights.argmax(axis=2)
    expected = [mdp.start @ (best - twin.values(mdp, policy)) for policy in policies]
    together = losses(mdp, policies)
    assert_allclose(together, expected, rtol=0, atol=1e-9 * scale)
    assert together.tolist() == [losses(mdp, policy[None])[0] for policy in policies]


@pytest.mark.nojit
def test_losses_on_random_mdps():
    for seed in range(30):
        mdp = random_mdp(seed)
        policies = twin.random_weights(mdp, np.random.default_rng(seed), (3,)).argmax(axis=2)
        best = twin.exact_optimum(mdp, policies[0])[0].astype(float)
        expected = [mdp.start @ (best - twin.values(mdp, policy)) for policy in policies]
        assert_allclose(losses(mdp, policies), expected, atol=1e-10)


def test_every_optimal_policy_loses_exactly_nothing():
    grid = fr.envs.gridworld(9)  # On the diagonal, down ties with right.
    solution, rng = optimal(grid), np.random.default_rng(0)
    tied = solution.q == solution.v[:, None]
    assert (tied.sum(axis=1)[:-1:10] == 2).all()
    policies = (rng.random((20, *tied.shape)) * tied).argmax(axis=2)
    assert not losses(grid, policies).any()


def test_a_rare_exit_costs_no_accuracy():
    rare = 1e-13
    mdp = fr.MDP([[[0, 1, 0]], [[1 - rare, 0, rare]], [[0, 0, 1]]], [1, 0, 0], 1, terminal=[2])
    assert fr.evaluate(mdp, [0, 0, 0])[0] == pytest.approx(1 / rare, rel=1e-12)


def test_optimal_is_computed_once_and_is_read_only():
    mdp = fr.envs.river_swim()
    assert optimal(mdp) is optimal(mdp)
    assert not any(array.flags.writeable for array in optimal(mdp)[:3])
    assert fr.solve(mdp).v is not fr.solve(mdp).v


@pytest.mark.parametrize("mdp", LARGER, ids=lambda mdp: mdp.label)
def test_compiling_the_outer_loop_changes_no_bit(mdp):
    plain, arrays = iterate_policies(mdp.outcomes, mdp.gamma), initial_arrays(mdp.outcomes)
    compiled = *arrays, *policy_iteration(mdp.outcomes, mdp.gamma, 0.0, True, *arrays)
    for ours, theirs in zip(plain, compiled, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("policy", "error", "message"),
    [
        ([0, 0], ValueError, r"actions \(3,\) or probabilities \(3, 2\), but has shape \(2,\)"),
        ([0, 2, 0], ValueError, r"policy\[1\] = 2 is not an action"),
        ([0, -1, 0], ValueError, r"policy\[1\] = -1 is not an action"),
        ([0.5, 0, 0], ValueError, r"policy\[0\] = 0.5 is not an action"),
        ([np.nan, 0, 0], ValueError, r"policy\[0\] = nan"),
        ([0, 1, 0], ValueError, r"policy\[1\] = 1 is forbidden"),
        ([[0.5, 0.4], [1, 0], [1, 0]], ValueError, r"policy\[0\].sum\(\) = 0.9"),
        ([[2, -1], [1, 0], [1, 0]], ValueError, r"policy\[0, 1\] = -1.0 is not a probability"),
        ([[1, 0], [0.5, 0.5], [1, 0]], ValueError, r"policy\[1, 1\] .* forbidden"),
        (["a", "b", "c"], TypeError, "real numbers"),
    ],
)
def test_bad_policies(policy, error, message):
    mdp = fr.MDP(np.full((3, 2, 3), 1 / 3), [[0, 1], [1, -np.inf], [0, 0]], 0.9, terminal=[2])
    with pytest.raises(error, match=message):
        fr.evaluate(mdp, policy)
    assert_array_equal(fr.evaluate(mdp, [1, 0, -1]), fr.evaluate(mdp, [[0, 1], [1, 0], [0, 0]]))


@pytest.mark.parametrize("policies", [[0] * 6, [[0] * 5], [[2] * 6], [[-1] * 6]])
def test_losses_refuses_what_a_kernel_could_not_index(policies):
    with pytest.raises(ValueError, match="policies must"):
        losses(fr.envs.river_swim(), policies)


@pytest.mark.nojit
@pytest.mark.parametrize("gamma", [None, 1.0])
def test_backward_induction(gamma):
    for seed in range(25):
        mdp = random_mdp(seed, gamma)
        solution, (v, q) = fr.solve(mdp, horizon=7), twin.stages(mdp, 7)
        assert_allclose(solution.v, v, rtol=0, atol=solution.error_bound)
        assert_allclose(solution.q, q, atol=1e-12)
        assert solution.error_bound < 1e-10
        assert_allclose(fr.evaluate(mdp, solution.policy, horizon=7), v, atol=1e-12)

        weights = twin.random_weights(mdp, np.random.default_rng(seed), (7,))
        greedy = weights[0].argmax(axis=1)
        for policy, by_stage in [
            (weights, weights),
            (weights[0], [weights[0]] * 7),
            (greedy, [np.eye(mdp.n_actions)[greedy]] * 7),
        ]:
            expected, _ = twin.stages(mdp, 7, by_stage)
            assert_allclose(fr.evaluate(mdp, policy, horizon=7), expected, atol=1e-12)


def test_the_best_action_depends_on_the_steps_left():
    mdp = fr.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [3, 3]], 1)
    solution = fr.solve(mdp, horizon=2)
    assert solution.policy[:, 0].tolist() == [1, 0]
    assert solution.v.tolist() == [[3, 6], [1, 3]]
    assert_array_equal(fr.evaluate(mdp, solution.policy, horizon=2), solution.v)  # H = S = A
    assert fr.evaluate(mdp, [[1.0, 0], [1, 0]], horizon=2)[0].tolist() == [2, 6]
