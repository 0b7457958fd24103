"""The runs that `calibrate` simulates, against bisection with all the seeds at each value."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import stats

import fastrl as fr
from bench.harness import Row

SEEDS, DELTA, REPEATS = 2000, 0.05, 3
BOUNDS = (1, 10**9)


def bisection(mdp: fr.MDP, agent: fr.Agent, epsilon: float, seeds: range) -> tuple[int, int]:
    """The least m within 10% that passes an exact test, and the runs, with new ones to report.

    It halves on a log scale and trusts both bounds, which is the least that bisection can do.
    """
    (low, high), runs = BOUNDS, len(seeds)
    while high > max(1.1 * low, low + 1):
        m = round(math.sqrt(low * high))
        settings = {"epsilon": epsilon, "until": "settled", "checkpoints": 0}
        failed = fr.run(mdp, agent.replace(m=m), seeds=seeds, **settings).runs["failed"].to_numpy()
        passes = stats.binom.cdf(failed.sum(), len(seeds), DELTA) <= 0.05
        low, high, runs = (low, m, runs + len(seeds)) if passes else (m, high, runs + len(seeds))
    return high, runs


def measure() -> Iterator[Row]:
    """The search was tuned on failure rates of known form, and on none of these tasks."""
    r_max, delayed_q = fr.agents.RMax(), fr.agents.DelayedQ(epsilon1=0.01)
    cases = {
        "R-MAX, two arms": (fr.envs.bandit([0.45, 0.55]), r_max, 0.05),
        "R-MAX, Azar's at gamma .9": (fr.envs.azar(gap=0.1, gamma=0.9), r_max, 0.05),
        "R-MAX, Azar's with 4 bandits": (fr.envs.azar(4, compact=True, gamma=0.9), r_max, 0.05),
        "Delayed Q, two arms": (fr.envs.bandit([0.45, 0.55]), delayed_q, 0.05),
    }
    for name, (mdp, agent, epsilon) in cases.items():
        ours, theirs = [], []
        for seeds in (range(i * SEEDS, (i + 1) * SEEDS) for i in range(REPEATS)):
            promise = {"epsilon": epsilon, "delta": DELTA, "seeds": seeds, "bounds": BOUNDS}
            found = fr.calibrate(mdp, agent, checkpoints=0, **promise)
            runs = len(found) + sum(found.search["runs"].to_pylist())
            ours.append((found.chosen["m"][0].as_py(), runs))
            theirs.append(bisection(mdp, agent, epsilon, seeds))
        (m, runs), (their_m, their_runs) = np.mean(ours, axis=0), np.mean(theirs, axis=0)
        detail = f"{runs:,.0f} runs against {their_runs:,.0f}; m = {m:,.0f} against {their_m:,.0f}"
        yield Row(f"calibrate, {name}", "Bisection", their_runs / runs, at_least=3, detail=detail)
