"""Cliff walking: Example 6.6 of Sutton and Barto (2018)."""

from collections.abc import Iterator

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import check, greater, share, within
from fastrl.reproduce.drawing import baseline, curves
from fastrl.reproduce.findings import Finding, earned, panels

ROWS, COLUMNS = 4, 12
START, GOAL = 36, 47
MOVES = [(-1, 0), (1, 0), (0, -1), (0, 1)]


def cliff() -> fr.MDP:
    """Each step costs 1. One onto the cliff, between start and goal, costs 100 and returns."""

    def outcome(s: int, down: int, right: int) -> tuple[float, int, float, bool]:
        row, column = np.clip(np.add(divmod(s, COLUMNS), (down, right)), 0, (ROWS - 1, COLUMNS - 1))
        s2 = int(row * COLUMNS + column)
        return (1.0, START, -100.0, False) if START < s2 < GOAL else (1.0, s2, -1.0, s2 == GOAL)

    outcomes = [[[outcome(s, *move)] for move in MOVES] for s in range(ROWS * COLUMNS)]
    return fr.MDP.from_outcomes(outcomes, 1.0, START, label="Cliff walking")


def findings() -> Iterator[Finding]:
    agents = [
        fr.agents.Sarsa(alpha=0.5, label="Sarsa"),
        fr.agents.QLearning(alpha=0.5, label="Q-learning"),
    ]
    seeds = 1000
    results = fr.run(cliff(), agents, seeds=seeds, episodes=500, checkpoints="episode")
    reward = {name: earned(results, agent=name) for name in ("Sarsa", "Q-learning")}
    late = {name: episodes[:, -100:].mean(axis=1) for name, episodes in reward.items()}
    optimal = {n: share(results.select(agent=n).runs["loss"].to_numpy() == 0) for n in reward}

    picture, ax = panels()
    baseline(ax, -13, "The optimal path, without exploring")
    curves(ax, reward, range(1, 501), xlabel="episode", ylabel="reward", ylim=(-100, 0))
    yield Finding(
        name="cliff",
        picture=picture,
        data=results.curves,
        printed="The task, no discount, and epsilon-greedy exploration at .1. Q-learning learns "
        "the optimal path along the edge, and sometimes falls. Sarsa learns a longer, safer one.",
        ours="1,000 runs of 500 episodes, with step size .5 and values that start at 0.",
        claims=[
            check(
                "Sarsa earns more than Q-learning (an episode, in the last 100)",
                greater(*late.values()),
            ),
            check(
                "Q-learning ends on the optimal path (share of runs)",
                within(optimal["Q-learning"], 0.5),
            ),
            check("Sarsa does not", within(optimal["Sarsa"], high=0.5)),
        ],
        notes=[
            f"An episode of the last 100 pays {late['Sarsa'].mean():.1f} under Sarsa and "
            f"{late['Q-learning'].mean():.1f} under Q-learning."
        ],
    )
