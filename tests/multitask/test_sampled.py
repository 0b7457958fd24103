"""Domains given by a sampler, the assumptions of independence, and a domain's sample complexity."""

import itertools

import numpy as np
import pytest

import fastrl as fr
from fastrl import multitask
from fastrl.agents import RMax
from fastrl.multitask import Domain, SampledDomain, independence, sampled, task_from_values
from tests.random_mdps import random_mdp

CHAIN = fr.envs.reset_chain(3, 3, gamma=0.5)


def with_values(draw):
    return SampledDomain(lambda seed: task_from_values(CHAIN, draw(np.random.default_rng(seed))))


def last_action_is_poor():
    return with_values(lambda rng: rng.random((3, 3)) + np.array([1, 1, 0]))


@pytest.mark.parametrize("seed", range(25))
def test_a_task_has_the_values_that_it_was_given(seed):
    mdp = random_mdp(seed)
    mdp = mdp.replace(terminal_values=2.0 * mdp.terminal)
    q, usable = np.random.default_rng(seed).normal(size=mdp.allowed.shape), mdp.outcomes.allowed
    task = task_from_values(mdp, q)
    np.testing.assert_allclose(fr.solve(task).q[usable], q[usable], atol=1e-7)
    np.testing.assert_allclose(task.transitions, mdp.transitions)


@pytest.mark.parametrize("learn", [multitask.mtql, multitask.lmv, multitask.let1, multitask.let2])
def test_learners_see_the_tasks_of_the_finite_domain_whatever_the_batches(learn, monkeypatch):
    domain = last_action_is_poor()
    expected = learn(domain.finite(5, seed=3))
    monkeypatch.setattr(sampled, "_BATCH_BYTES", 2 * domain._task_bytes)
    assert [len(batch) for batch in domain.batches(5, 3)] == [2, 2, 1]
    np.testing.assert_allclose(learn(domain, 5, seed=3), expected, atol=1e-8)


def test_new_tasks_are_not_those_of_training():
    domain = last_action_is_poor()
    tasks = [*domain.finite(10).tasks, *map(domain.sample, range(10))]
    assert len({task.fingerprint for task in tasks}) == 20
    assert domain.sample(4).fingerprint == tasks[14].fingerprint


def test_agents_learn_and_tables_evolve_on_sampled_tasks():
    def task(seed):
        means = np.random.default_rng(seed).random(3) + np.array([0, 1, 0])
        return fr.envs.bandit(means, bernoulli=False)

    domain, budget = SampledDomain(task), {"steps": 30, "epsilon": 0.1}
    learned = multitask.mtql(domain, 6, learner=RMax(m=1, initial_q=3), **budget)
    np.testing.assert_allclose(learned, multitask.mtql(domain, 6))
    table = multitask.eet(domain, RMax(m=10, initial_q=3), generations=4, tasks=2, **budget)
    assert table.tolist() == [[False, True, False]]


def test_bad_samplers_are_named():
    rng = np.random.default_rng(0)
    for call, message in [
        (lambda: SampledDomain([CHAIN]), "use Domain"),
        (lambda: SampledDomain(lambda seed: 3), r"sampler\(0\) must be an MDP"),
        (lambda: SampledDomain(lambda seed: fr.envs.bandit(rng.random(2))), "from the seed"),
        (lambda: SampledDomain(lambda seed: fr.envs.garnet(3 + bool(seed))).sample(0), "states 4"),
        (lambda: multitask.let1(last_action_is_poor()), "Give tau"),
        (lambda: multitask.complexity(last_action_is_poor()), r"finite\(tau\)"),
        (lambda: last_action_is_poor().finite(10**15), "would take"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def locks(codes, probabilities=None):
    return Domain([fr.envs.combination_lock(3, 2, code=code) for code in codes], probabilities)


def test_independence_is_exact_on_a_finite_domain():
    codes = np.array(list(itertools.product([0, 1], repeat=3)))
    product = np.where(codes, [0.1, 0.2, 0.3], [0.9, 0.8, 0.7]).prod(axis=1)
    assert independence(locks(codes, product)) == (False, True, None)
    assert not independence(locks(codes, product + np.array([1, -1] + [0] * 6) / 1e6)).states
    even = codes.sum(axis=1) % 2 == 0  # Any two states are independent, but not all three.
    assert not independence(locks(codes, even / 4)).states
    assert independence(locks(codes[even]), alpha=100).states
    tasks = [task_from_values(CHAIN, np.diag(code) + 0.1) for code in codes]
    assert independence(Domain(tasks, product)) == (True, True, None)
    assert independence(Domain(tasks[:1])) == (True, True, None)


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda rng: rng.random((3, 3)), (True, True)),
        (lambda rng: np.ones((3, 3)), (True, True)),
        (lambda rng: rng.random((3, 3)) + 2 * rng.random(), (False, True)),
        (lambda rng: rng.random((3, 3)) + 2 * rng.random(3), (False, False)),
        (lambda rng: np.full((3, 3), rng.random() < 0.9) * 1.0, (False, True)),
    ],
)
def test_independence_is_tested_on_a_sampled_domain(draw, expected):
    assert independence(with_values(draw), tau=150)[:2] == expected


def test_the_test_of_independence_keeps_its_level():
    from fastrl.multitask.assumptions import _p_value

    events = np.random.default_rng(0).random((200, 60, 4, 2)) < [0.2, 0.5]
    assert np.mean([_p_value(sample) < 0.1 for sample in events]) <= 0.1


def test_a_domains_sample_complexity_leaves_out_its_rare_tasks():
    means = [1, 0, 0], [1, 1, 0], [0, 0, 1]  # They cost 5 mistakes, none, and failure.
    domain = Domain([fr.envs.bandit(row) for row in means], [0.3, 0.6, 0.1])
    agent = RMax(m=5, initial_q=2, exploration_table=[[1, 1, 0]])

    def measured(delta, **options):
        options = {"epsilon": 0.1, "seeds": 200, "n_jobs": 1} | options
        return multitask.sample_complexity(domain, agent, delta=delta, **options)

    assert [measured(delta)[:3] for delta in (0.6, 0.25)] == [(0, 0, 0), (5, 5, 5)]
    found = measured(0.02)
    assert found.value == np.inf and not found.is_lower_bound
    assert found.failure_rate == np.mean([domain.sample(i) is domain.tasks[2] for i in range(200)])
    assert measured(0.25, steps=3).is_lower_bound
    with pytest.raises(ValueError, match="at least 1,000 seeds"):
        measured(0.001)
