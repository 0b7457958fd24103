"""Figures 4.1 and 4.2 of Mann (2012): STAR-MAX on gridworlds, by their size and its envelope's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import (
    Claim,
    Evidence,
    above,
    bootstrap,
    check,
    greater,
    report,
    weakest,
    within,
)
from fastrl.reproduce.drawing import baseline, explain, lines, squares
from fastrl.reproduce.findings import (
    Finding,
    by_run,
    expected_total,
    panels,
    totals,
    totals_by_agent,
)
from fastrl.reproduce.readings import ALMOST_ALL, readings_table, with_readings

SIZES, WIDTHS = [5, 7, 10, 12, 15, 17], [1, 2, 4, 6, 8, 11, 16]
EPISODES, HORIZON = 200, 1000
RIVALS = ["R-MAX", "Q-learning", "Q-learning in the envelope"]
GIVEN = "A given recovery rule alone"
READINGS: dict[str, dict[str, Any]] = {
    "a band of half-width 2": {"width": 2},
    "a slip of .1": {"slip": 0.1},
    "a given recovery rule": {"given": True},
}


def findings() -> Iterator[Finding]:
    yield growing_grids()
    yield growing_envelopes()


def star_max(band: np.ndarray, **naming: Any) -> fr.Agent:
    return fr.agents.StarMax(m=5, epsilon1=0.01, envelope=band, **naming)


def run(mdp: fr.MDP, agents: list[fr.Agent], **options: Any) -> fr.Results:
    """So many runs that each mean is known to about 3%."""
    options |= {"episodes": EPISODES, "horizon": HORIZON, "criterion": "discounted"}
    return fr.run(mdp, agents, seeds=50_000 // mdp.n_states, checkpoints=0, **options)


def rule_alone(size: int) -> float:
    mdp, rule = fr.envs.gridworld(size), fr.envs.gridworld_recovery(size)
    return EPISODES * expected_total(mdp, rule, HORIZON)


class Race(NamedTuple):
    """On one grid: each agent's totals, and STAR-MAX's visits and their share in its envelope."""

    total: dict[str, np.ndarray]
    visits: np.ndarray
    inside: np.ndarray


def race(size: int, width: int = 1, slip: float = 0.2, given: bool = False) -> Race:
    mdp, band = fr.envs.gridworld(size, slip), fr.envs.gridworld_envelope(size, width)
    rule = fr.envs.gridworld_recovery(size) if given else "learned"
    q_learning = fr.agents.QLearning(initial_q=mdp.value_range[1], label=RIVALS[1])
    agents = [
        star_max(band, recovery=rule, label="STAR-MAX"),
        fr.agents.RMax(m=5, epsilon1=0.01, label=RIVALS[0]),
        q_learning,
        q_learning.replace(envelope=band, recovery=rule, label=RIVALS[2]),
    ]
    results = run(mdp, agents, keep="visits")
    visits = results.select(agent="STAR-MAX").array("visits").sum(axis=2)
    return Race(totals_by_agent(results), visits.mean(0), visits[:, band].sum(1) / visits.sum(1))


def claims_about(races: list[Race]) -> list[Claim]:
    def leads(rival: str) -> list[Evidence]:
        return [greater(each.total["STAR-MAX"], each.total[rival]) for each in races]

    def growth(rival: str) -> Evidence:
        return greater(*(races[i].total["STAR-MAX"] - races[i].total[rival] for i in (-1, 0)))

    return [
        report(
            "STAR-MAX stays almost entirely in its envelope (share of steps, at the worst size)",
            weakest(above(each.inside, ALMOST_ALL) for each in races),
            why="A recovery rule that is still being learned wanders outside.",
        ),
        report(
            "At 25 states STAR-MAX earns more than R-MAX",
            leads("R-MAX")[0],
            why="At 25 states the envelope saves less than it costs to learn a recovery rule.",
        ),
        check("It does at each larger size (the least lead)", weakest(leads("R-MAX")[1:])),
        *(
            check(
                f"It earns more than {rival} at every size (the least lead)", weakest(leads(rival))
            )
            for rival in RIVALS[1:]
        ),
        check("Each lead grows from 25 states to 289 (the least)", weakest(map(growth, RIVALS))),
    ]


def growing_grids() -> Finding:
    races = list(map(race, SIZES))
    claims = claims_about(races)
    others = {
        name: claims_about([race(size, **change) for size in (SIZES[0], SIZES[-1])])
        for name, change in READINGS.items()
    }

    large = SIZES[-1]
    mdp, band = fr.envs.gridworld(large), fr.envs.gridworld_envelope(large)
    picture, (envelope, visited, scaling) = panels(3, width_ratios=[1, 1, 1.8])
    squares(envelope, mdp, band, title="(a) The envelope, shaded")
    for square, name, colour in (0, "start", "green"), (large - 1, "goal", "red"):
        envelope.plot(square, square, "s", color=colour, label=name)
    envelope.legend(fontsize="small")
    squares(visited, mdp, races[-1].visits, title="(b) STAR-MAX's mean visits")
    scaling.plot(np.square(SIZES), list(map(rule_alone, SIZES)), ":", color="0.25", label=GIVEN)
    series = {name: [each.total[name] for each in races] for name in races[0].total}
    lines(scaling, series, np.square(SIZES), title="(c)", xlabel="states", ylabel="total reward")
    return Finding(
        name="4.1",
        picture=picture,
        data={
            "runs": pa.concat_tables(
                by_run(each.total, "agent", "reward").append_column(
                    "n_states", pa.repeat(size**2, 4 * len(each.inside))
                )
                for size, each in zip(SIZES, races, strict=True)
            ),
            "visits": pa.table({"state": range(large**2), "mean_visits": races[-1].visits}),
        },
        printed="Stochastic gridworlds of 25 to 289 states. STAR-MAX, R-MAX, optimistic "
        "epsilon-greedy Q-learning, and Q-learning confined to the envelope. Recovery rules are "
        "learned online.",
        ours="The grid, its envelope (the band next to the diagonal), and the method that learns a "
        "recovery rule. 50,000 / S runs of 200 episodes, cut at 1,000 steps. Discount .95, m = 5 "
        "and epsilon1 = .01. Q-learning has rate .1 and explores with chance .1. The other "
        "readings are run at 25 and 289 states.",
        notes=[
            "The dotted line is a rule that heads for the diagonal and learns nothing. It beats "
            "every learner, so only one of the other readings gives it to the agents."
        ],
        tables=[readings_table(claims, others)],
        claims=with_readings(claims, others),
    )


def growing_envelopes() -> Finding:
    size = SIZES[-1]
    bands = {int((band := fr.envs.gridworld_envelope(size, w)).sum()): band for w in WIDTHS}
    results = run(
        fr.envs.gridworld(size), [star_max(band, tags={"states": n}) for n, band in bands.items()]
    )
    states = np.array(list(bands))
    total = [totals(results, agent_states=n) for n in bands]
    slope = bootstrap(lambda means: np.polyfit(states, means, 1)[0], total)
    straightness = bootstrap(lambda means: np.corrcoef(states, means)[0, 1] ** 2, total)

    picture, ax = panels()
    line = np.polyval(np.polyfit(states, np.mean(total, axis=1), 1), states)
    ax.plot(states, line, "--", color="0.6", label="The line that fits best")
    baseline(ax, rule_alone(size), GIVEN)
    lines(ax, {"STAR-MAX": total}, states, xlabel="states in the envelope", ylabel="total reward")
    explain(ax, "With all 289 states it is R-MAX.")
    return Finding(
        name="4.2",
        picture=picture,
        data=results.runs,
        printed="Only the claim that reward falls about linearly.",
        ours="The grid of 289 states, with bands of half-width 1, 2, 4, 6, 8, 11 and 16 as "
        "envelopes. The rest is as in Figure 4.1.",
        claims=[
            check("Reward falls as the envelope grows (slope, a state)", within(slope, high=0)),
            check("It falls about linearly (R² of the means)", within(straightness, ALMOST_ALL)),
        ],
    )
