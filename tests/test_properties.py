"""What holds for every agent on every task, tried on awkward random ones.

All runs are scored, so they share their compiled loops with the contract suite.
"""

import numpy as np
import pytest

import fastrl as fr
from fastrl.planning import optimal
from fastrl.simulation.settings import Settings, criterion_for
from fastrl.simulation.simulation import Simulation
from tests.random_mdps import random_mdp

CORE = fr.agents.QLearning, fr.agents.DelayedQ, fr.agents.RMax
KINDS = pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, id=name, marks=[pytest.mark.boundscheck] * (kind in CORE))
        for name, kind in fr.agents.AGENTS.items()
        if not (criterion_for(kind) or kind().generative)
    ],
)
TASKS = [fr.MDP([[[1], [1], [1]]], [[-np.inf, -3, -1]], 0.5), *map(random_mdp, range(60))]
SEEDS = [-(2**63), -1, 0, 1, 2**63 - 1]  # One more than there are lanes.
EPSILON = 0.05


def tasks_for(kind):
    return [mdp for mdp in TASKS if mdp.n_states == 1 or not kind.one_state]


def run_and_check(mdp, agent, seeds=SEEDS, **given):
    """Run a cell, check all that must be true of it, and return its runs."""
    keep = ["policy", "visits"]
    given["criterion"] = "discounted"
    settings = Settings.checked(**{"epsilon": EPSILON, "keep": keep, "checkpoints": 7} | given)
    cell = Simulation(mdp, agent, settings)
    batch, alone = cell.run(seeds), cell.run(seeds[-1:])
    assert alone.runs.equals(batch.runs.slice(len(seeds) - 1)), mdp.label
    assert alone.curves.equals(batch.curves.slice(len(batch.curves) - len(alone.curves)))
    runs, begin = batch.runs.to_pylist(), 0
    for run in runs:
        check_tallies(mdp, run)
        check_ending(settings, run)
        check_curve(run, batch.curves.slice(begin, run["points"]).to_pydict())
        begin += run["points"]
    assert begin == len(batch.curves)
    return runs


def check_tallies(mdp, run):
    best, steps, usable = optimal(mdp), run["steps"], mdp.allowed & ~mdp.terminal[:, None]
    visits = np.reshape(run["visits"], usable.shape)
    assert visits.min() >= 0 and visits.sum() == steps, mdp.label
    assert not visits[~usable].any(), mdp.label
    assert mdp.allowed[np.arange(mdp.n_states), run["policy"]].all(), mdp.label
    low, high = mdp.reward_range
    noise = 1e-9 * max(-low, high) / (1 - mdp.gamma)
    assert (low - noise) * steps <= run["reward"] <= (high + noise) * steps, mdp.label
    regret = visits[usable] @ (best.v[:, None] - best.q)[usable]
    assert run["regret"] >= 0, mdp.label
    assert run["regret"] == pytest.approx(regret, rel=1e-9, abs=0), mdp.label
    loss = mdp.start @ (best.v - fr.evaluate(mdp, np.array(run["policy"])))
    assert run["loss"] >= 0, mdp.label
    assert run["loss"] == pytest.approx(loss, rel=0, abs=100 * noise), mdp.label
    assert 0 <= run["mistakes"] <= steps and 0 <= run["episodes"] <= steps, mdp.label


def check_ending(settings, run):
    steps, episodes, horizon = (
        limit or np.inf for limit in (settings.steps, settings.episodes, settings.horizon)
    )
    assert run["steps"] <= steps and run["episodes"] <= episodes
    assert run["steps"] < (run["episodes"] + 1) * horizon
    assert {
        "budget": run["steps"] == steps or run["episodes"] == episodes,
        "settled": settings.until and run["settled"],
        "endless_episode": not (settings.steps or settings.horizon),
    }[run["status"]]
    assert run["sample_complexity"] in ([np.inf] if run["failed"] else [None, run["mistakes"]])
    assert run["settled"] or run["failed"] is run["sample_complexity"] is None


def check_curve(run, curve):
    totals = {"step": "steps", "episode": "episodes", "regret": "regret", "mistakes": "mistakes"}
    for name, total in totals.items():
        assert (np.diff([0, *curve[name], run[total]]) >= 0).all(), name
    if curve["step"][-1:] == [run["steps"]]:
        assert (curve["reward"][-1], curve["mistakes"][-1]) == (run["reward"], run["mistakes"])


def test_the_tasks_are_awkward():
    assert {1} <= {mdp.n_states for mdp in TASKS} & {mdp.n_actions for mdp in TASKS}
    assert any(mdp.gamma == 0 for mdp in TASKS)
    assert any(mdp.terminal.any() and mdp.reward_range[0] < 0 for mdp in TASKS)
    assert any(mdp.n_states == 1 and not mdp.allowed.all() for mdp in TASKS)


@KINDS
def test_a_budget_of_steps(kind):
    for i, mdp in enumerate(tasks_for(kind)):
        runs = run_and_check(mdp, kind(), steps=(steps := [400, 400, 400, 1][i % 4]))
        assert {run["steps"] for run in runs} == {steps}


@KINDS
def test_episodes_under_a_horizon(kind):
    for i, mdp in enumerate(tasks_for(kind)[::3]):
        runs = run_and_check(mdp, kind(), episodes=30, horizon=1 + i % 5, checkpoints="episode")
        assert {(run["episodes"], run["points"]) for run in runs} == {(30, 30)}


@pytest.mark.parametrize("kind", [*CORE, *filter(criterion_for, fr.agents.AGENTS.values())])
@pytest.mark.slow
def test_the_other_criteria(kind):
    given, ran = criterion_for(kind) or {"horizon": 3}, 0
    settings = Settings.checked(steps=200, epsilon=EPSILON, keep=["policy", "visits"], **given)
    for mdp in TASKS[::2]:
        try:
            cell = Simulation(mdp, kind(), settings)
        except ValueError as error:
            assert "one optimal gain" in str(error), mdp.label
            continue
        runs, ran = cell.run(SEEDS).runs, ran + 1
        assert cell.run(SEEDS[-1:]).runs.equals(runs.slice(len(SEEDS) - 1)), mdp.label
        for run in runs.to_pylist():
            check_ending(settings, run)
            visits = np.reshape(run["visits"], mdp.allowed.shape)
            assert visits.sum() == 200 and not visits[~mdp.allowed].any(), mdp.label
            policy = np.reshape(run["policy"], (-1, mdp.n_states))
            values = fr.evaluate(mdp, policy if len(policy) > 1 else policy[0], **given)
            loss = run["optimal_value"] - mdp.start @ np.atleast_2d(values)[0]
            assert run["loss"] == pytest.approx(loss, abs=1e-9 * max(map(abs, mdp.reward_range)))
            assert run["regret"] >= 0, mdp.label
    assert ran >= 20


@KINDS
def test_until_settled_within_a_budget(kind):
    for i, mdp in enumerate(tasks_for(kind)[1::3]):
        run_and_check(mdp, kind(), until="settled", steps=1000, horizon=[None, 3][i % 2])


@pytest.mark.boundscheck
@pytest.mark.parametrize("kind", CORE)
def test_episodes_without_a_horizon(kind):
    for mdp in TASKS:
        if mdp.episodic:
            try:
                run_and_check(mdp, kind(), SEEDS[:2], episodes=20)
            except ValueError as error:
                assert "No episode" in str(error)


@pytest.mark.boundscheck
@pytest.mark.parametrize("kind", [fr.agents.DelayedQ, fr.agents.RMax])
@pytest.mark.parametrize(
    "budget",
    [{"until": "settled"}, {"steps": 10**12}, {"until": "settled", "steps": 10**10}],
    ids=str,
)
def test_leaping(kind, budget):
    for mdp in TASKS[:30]:
        run_and_check(mdp, kind(m=10**9), **budget)


@pytest.mark.boundscheck
def test_solving():
    """tests/planning compares each method with an exact solver. This is for the bounds checks."""
    for mdp in TASKS:
        np.testing.assert_allclose(fr.solve(mdp, tol=1e-9).v, optimal(mdp).v, atol=1e-8)


@pytest.mark.nojit
@KINDS
def test_a_few_steps(kind):
    for mdp in tasks_for(kind)[:3]:
        run_and_check(mdp, kind(), SEEDS[-2:], steps=25)
