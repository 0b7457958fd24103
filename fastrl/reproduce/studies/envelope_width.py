"""Figure 4.2 of Mann (2012): STAR-MAX's reward falls in line with the size of its envelope."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

import fastrl as fr
from fastrl.reproduce.claims import check, resampled, within
from fastrl.reproduce.drawing import lines
from fastrl.reproduce.findings import Finding, panels, totals

SIZE = 17


def findings() -> Iterator[Finding]:
    bands = [fr.envs.gridworld_envelope(SIZE, width) for width in (1, 2, 4, 6, 8, 11, 16)]
    states = [int(band.sum()) for band in bands]
    rule = fr.envs.gridworld_recovery(SIZE)
    agents = [
        fr.agents.StarMax(m=5, epsilon1=0.01, envelope=band, recovery=rule, tags={"states": count})
        for band, count in zip(bands, states, strict=True)
    ]
    runs, mdp = 30, fr.envs.gridworld(SIZE)
    results = fr.run(
        mdp, agents, seeds=runs, episodes=200, horizon=1000, criterion="discounted", checkpoints=0
    )
    total = [totals(results, agent_states=count) for count in states]

    fit = stats.linregress(np.repeat(states, runs), np.ravel(total))
    half = fit.stderr * stats.t.ppf(0.975, len(results) - 2)
    slope = fit.slope, fit.slope - half, fit.slope + half
    straightness = resampled(
        lambda means: np.corrcoef(states, means)[0, 1] ** 2, total, ">= 0.9", lambda r2: r2 >= 0.9
    )

    picture, ax = panels()
    lines(ax, {"": total}, states, xlabel="states in the envelope", ylabel="total reward")
    ax.plot(states, fit.intercept + fit.slope * np.array(states), ":", color="0.3")
    yield Finding(
        name="4.2",
        picture=picture,
        data=results.runs,
        printed="Only the claim that reward falls about linearly.",
        ours="The grid of 289 states, with bands of half-width 1, 2, 4, 6, 8, 11 and 16 as "
        "envelopes. The rest is as in Figure 4.1. The dotted line is the fit.",
        claims=[
            check("Reward falls as the envelope grows (slope, a state)", within(slope, high=0)),
            check("The means lie near a line (R²)", straightness),
        ],
    )
