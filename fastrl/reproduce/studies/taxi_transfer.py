"""Figure 6.11 of Mann (2012): transfer from Red Herring to Taxi."""

from collections.abc import Iterator
from typing import Any

import fastrl as fr
from fastrl.reproduce.claims import check, earns_more, greater, report
from fastrl.reproduce.findings import Finding, panels, totals_by_agent

V_MAX = 20  # An episode pays 20 at most once.


def findings() -> Iterator[Finding]:
    source, target = fr.envs.red_herring(), fr.envs.taxi()
    source_q, good = fr.solve(source).q, fr.transfer.Mapping.nearest(source, target)

    def start(base: Any, mapping: fr.transfer.Mapping, beta: float) -> Any:
        w = fr.transfer.biased_value_transfer(source_q, mapping, target, beta, v_max=V_MAX)
        return base.replace(initial_q=w, label=f"TL({base.label}), good")

    def arbitrary(base: Any, beta: float) -> Any:
        return fr.per_seed(
            lambda seed, mdp: start(base, fr.transfer.Mapping.random(source, mdp, seed=seed), beta),
            label=f"TL({base.label}), beta {beta}",
        )

    bases = [
        fr.agents.RMax(m=10, epsilon1=0.1, v_max=V_MAX, label="RMAX"),
        fr.agents.DelayedQ(m=10, epsilon1=0.1, v_max=V_MAX, label="DQL"),
    ]
    transfers = {
        "(a) Good mapping": [start(base, good, 0) for base in bases],
        "(b) Arbitrary mapping": [arbitrary(base, 0.02) for base in bases],
        "The same without bias": [arbitrary(base, 0) for base in bases],
    }
    runs, episodes = (30, 5000)
    agents = [bases, *transfers.values()]
    results = fr.run(
        target, agents, seeds=runs, episodes=episodes, horizon=200, criterion="discounted"
    )

    total, names = totals_by_agent(results), ("RMAX", "DQL")
    claims, gains = [], {}
    for name in names:
        helped = total[f"TL({name}), good"]
        claims.append(check(f"(a) TL({name}) earns more than {name}", greater(helped, total[name])))
        gains[name] = helped - total[name]
    claims.append(earns_more(total, "RMAX", "DQL", "(a) "))
    claims.append(check("(a) DQL gains more than RMAX", greater(gains["DQL"], gains["RMAX"])))
    for kind, beta in (check, 0.02), (report, 0):
        for name in names:
            alone, hindered = total[name], total[f"TL({name}), beta {beta}"]
            text = f"(b) At beta = {beta}, TL({name}) earns more than {name} less 15%"
            claims.append(kind(text, greater(hindered, alone - 0.15 * abs(alone))))

    picture, axes = panels(3, sharey=True)
    for ax, (title, pair) in zip(axes, transfers.items(), strict=True):
        results.select(agent=[agent.label for agent in bases + pair]).plot(band="std", ax=ax)
        ax.set_title(title)
        ax.label_outer()
    yield Finding(
        name="6.11",
        picture=picture,
        data=results.curves,
        printed="R-MAX and Delayed Q-learning (DQL), alone and after transfer (TL), with (a) a "
        "mapping that pairs similar optimal values and (b) an arbitrary one.",
        ours="30 runs of 5,000 episodes, cut at 200 steps. Discount .95, m = 10, epsilon1 = .1 and "
        "V_MAX = 20. beta is 0 in (a) and .02 in (b), where each run draws its own mapping.",
        notes=["In (a) the curves of the two TL agents lie on one another."],
        claims=claims,
    )
