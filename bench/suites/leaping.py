"""Runs that leap against the same runs stepped, and the cost of a leap. One core."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fastrl as fr
from bench import tasks
from bench.harness import Row, seconds
from bench.until_settled import settle, settle_at

run = partial(fr.run, n_jobs=1)
ELIMINATION_ONLY = "9c74d13"  # A commit whose leaps all use elimination.


def _until_settled(name: str, mdp: fr.MDP, target: float | None, seeds: int = 4) -> Row:
    """The stepping rate is that of the fastest kind of run: unscored, with all lanes busy."""
    agent = fr.agents.DelayedQ(delta=0.05)
    leaping = partial(run, mdp, agent, seeds=seeds, epsilon=0.1, until="settled")
    runs = leaping().runs
    same = fr.agents.DelayedQ(
        m=runs["agent_m"][0].as_py(), epsilon1=runs["agent_epsilon1"][0].as_py()
    )
    stepping = partial(run, mdp, same, seeds=16, steps=10**6, leap=False)
    leapt, stepped = seconds(leaping, stepping, repeats=2)
    steps = np.mean(runs["steps"].to_numpy())
    detail = f"{steps:.2g} steps in {leapt / seeds * 1e3:.3g} ms; {stepped / 16e-3:.2g} ns a step"
    ratio = steps * seeds / leapt / (16e6 / stepped)
    return Row(
        f"Delayed Q until settled, {name}", "stepping", ratio, at_least=target, detail=detail
    )


def _left_on(name: str, mdp: fr.MDP, kind: type, m: int, steps: int) -> Row:
    job = partial(run, mdp, kind(m=m), seeds=max(4, 8_000_000 // steps), steps=steps)
    on, off = seconds(job, partial(job, leap=False))
    work = f"Leaping left on, {kind.__name__}(m={m:,}), {steps:,} steps of {name}"
    return Row(work, "leap=False", off / on, at_least=0.9)


def _cost(name: str, mdp: fr.MDP, attempts: int) -> Row:
    """The time from one update attempt to the next, under the optimal policy and no other."""
    only_best = np.eye(mdp.n_actions, dtype=bool)[fr.solve(mdp).policy]
    m, agent = 10**10, partial(fr.agents.DelayedQ, exploration_table=only_best, epsilon1=1e-6)
    job = partial(run, mdp, agent(m=m), seeds=1, steps=attempts * m, checkpoints=0)
    made = (job(keep="visits").array("visits") // m).sum()
    (time,) = seconds(job, repeats=1)
    detail = f"{made:,} attempts, with the steps before the first leap"
    return Row(
        f"One update attempt at m = 10^10, {name}", "", time / made * 1e6, "us", detail=detail
    )


def _well_connected() -> Iterator[Row]:
    """The earlier commit is slow, so each side makes one run, on a Garnet not used in tuning."""
    targets = {("RMax", 200, 7): 25, ("DelayedQ", 100, 7): 10}
    earlier = settle_at(ELIMINATION_ONLY, list(targets))
    for i, (job, target) in enumerate(targets.items()):
        work, ours = f"{job[0]} until settled, Garnet {job[1]}x4", settle(*job)
        if earlier is None:
            yield Row(work, "", ours, "s", detail=f"Not compared: git has no {ELIMINATION_ONLY}")
        else:
            detail = f"{ours:.3g} s against {earlier[i]:.3g} s"
            yield Row(work, ELIMINATION_ONLY, earlier[i] / ours, at_least=target, detail=detail)
    small, large = (settle("RMax", n_states, 7) for n_states in (250, 1000))
    work, detail = "RMax until settled, Garnet 1,000x4", f"{large:.3g} s against {small:.3g} s"
    yield Row(work, "250 states", large / small, "x the time", at_most=25, detail=detail)


def measure() -> Iterator[Row]:
    """The chain and the Garnets of seed 0 were used in tuning, and the others were not."""
    chain = fr.MDP(*tasks.chain(), 0.95)
    taxi = fr.MDP.from_gymnasium("Taxi-v4", 0.95, is_rainy=True)

    def garnet(n_states: int, seed: int = 0) -> fr.MDP:
        return fr.MDP(*tasks.garnet(n_states, 4, seed=seed), 0.9)

    yield from _well_connected()
    yield _until_settled("chain 15x4", chain, 1e6)
    for n_states, seed in (10, 0), (20, 0), (10, 11), (15, 12), (20, 13):
        yield _until_settled(f"Garnet {n_states}x4, seed {seed}", garnet(n_states, seed), 1e4)

    mdps = {"chain": chain, "Taxi": taxi, "Garnet 20": garnet(20, 1), "Garnet 200": garnet(200, 1)}
    mdps["Garnet 2,000"] = fr.envs.garnet(2000, 4, 5, seed=1, gamma=0.9)
    for name, mdp in mdps.items():
        yield _left_on(name, mdp, fr.agents.DelayedQ, 5, 200_000)
        yield _left_on(name, mdp, fr.agents.RMax, 5, 3_000_000)
        for m in 5, 100, 1000, 10_000, 100_000:
            yield _left_on(name, mdp, fr.agents.DelayedQ, m, 3_000_000)

    yield _cost("chain 15x4", chain, 1000)
    yield _cost("rainy Taxi (500 states)", taxi, 3000)
    for size in 10, 22:
        yield _cost(f"{size}x{size} grid", fr.envs.gridworld(size), 2000)
    for n_states, attempts in (10, 1000), (20, 1000), (50, 1000), (100, 1000), (1000, 1000):
        yield _cost(f"Garnet {n_states}x4", garnet(n_states), attempts)
