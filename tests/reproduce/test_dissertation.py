"""The dissertation's figures in shrunken form, and why some claims did not reproduce."""

import numpy as np

import fastrl as fr
from fastrl.reproduce import REPRODUCTIONS, claims, reproduce
from tests.twins import core_agents as twins

FIGURES = ["4.1", "4.2", "4.4", "4.5", *(f"6.{n}" for n in range(6, 19)), "7.3", "7.4"]
FIGURES += [f"7.{n}" for n in range(6, 12)]


def test_every_result_figure_is_listed():
    assert [name for name in REPRODUCTIONS if name[0].isdigit()] == FIGURES


def test_one_figure_of_a_study_is_written_alone(tmp_path):
    assert reproduce("6.7", tmp_path).passed
    assert {path.stem for path in tmp_path.iterdir()} == {"figure-6.7", "index"}


def with_fresh_ties(mdp, w, m, seed, steps):
    """Delayed Q-learning that draws among tied actions at every step: reward, visits and Q."""
    twin = twins.DelayedQ(twins.first_q(mdp, w), mdp.gamma, seed, m, 0.01)
    rng, outcomes, starts = np.random.default_rng(seed), mdp.outcomes, np.flatnonzero(mdp.start)
    total, visits, s = 0, np.zeros(mdp.allowed.shape), starts[0]
    for t in range(1, steps + 1):
        a = twin.stream.argmax(twin.q[s])
        i = outcomes.first[s * mdp.n_actions + a]
        i += rng.random() >= outcomes.probability[i]  # No pair has more than two outcomes.
        r, s2, done = outcomes.reward[i], outcomes.next_state[i], outcomes.done[i]
        twin.observe(t, s, a, r, s2, done)
        total, visits[s, a] = total + r, visits[s, a] + 1
        s = starts[rng.integers(len(starts))] if done else int(s2)
    return total, visits, twin.q


def test_the_reports_of_figures_6_7_and_6_8_hold_if_ties_are_drawn_at_every_step():
    source, target, arms = fr.envs.transfer_bandits()
    total, tried = {}, {}
    for name, w in {"DQL": 1.0, **{n: source.rewards[:, arms[n]] for n in ("WAH", "BAD")}}.items():
        runs = [with_fresh_ties(target, w, 3, seed, 45) for seed in range(400)]
        total[name], tried[name] = [run[0] for run in runs], [(run[1] > 0).sum() for run in runs]
    assert claims.greater(total["WAH"], total["DQL"]).holds
    assert claims.above(tried["DQL"], 5.5).holds and claims.above(tried["BAD"], 5).holds


def test_the_first_reports_of_figure_6_18_hold_if_ties_are_drawn_at_every_step():
    target, mapping = fr.envs.arm(3), fr.transfer.Mapping(*fr.envs.arm_mapping())
    w = fr.transfer.biased_value_transfer(fr.solve(fr.envs.arm(2)).q, mapping, target)
    _, visits, q = with_fresh_ties(target, w, 1, 0, 25_000)
    tied = q == q.max(axis=1, keepdims=True)
    good = (tied & fr.transfer.good_actions(target, 0.1)).sum(axis=1) / tied.sum(axis=1)
    for alpha, least in (0.1, 0.9), (None, 0.8):
        chosen = (visits.sum(axis=1) > 27) & fr.transfer.admissible_states(target, w, alpha)
        assert good[chosen].mean() > least


def test_figure_6_9_needs_a_high_rate():
    source, target, arms = fr.envs.transfer_bandits()
    agents = [fr.agents.QLearning(initial_q=source.rewards[:, arms[n]]) for n in ("AH", "BAD")]
    helped, misled = (c.runs["reward"] for c in fr.run(target, agents, seeds=100, steps=45).cells)
    assert np.mean(helped) > 2 * np.mean(misled)
