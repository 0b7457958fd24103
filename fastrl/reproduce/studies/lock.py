"""Q-learning on the combination lock, where Li's slides say that it can be exponential."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import bootstrap, check, equals, within
from fastrl.reproduce.drawing import lines
from fastrl.reproduce.findings import Finding, panels

AGENTS = [
    fr.agents.QLearning(explore=0, label="Q-learning"),
    fr.agents.DelayedQ(m=1, epsilon1=1e-4, label="Delayed Q-learning"),
    fr.agents.RMax(m=1, label="R-MAX"),
]


def findings() -> Iterator[Finding]:
    sizes, seeds = ([4, 6, 8, 10, 12, 14, 16, 18], 40)
    sweeps = []
    for size in sizes:
        lock, steps = fr.envs.combination_lock(size, 2, eta=1), 100_000 + 20 * 2**size
        sweeps.append(fr.run(lock, AGENTS, seeds=seeds, steps=steps, epsilon=0.1, checkpoints=0))
    runs = pa.concat_tables([sweep.runs for sweep in sweeps])
    mistakes = {
        agent.label: [np.array(s.select(agent=agent.label).runs["mistakes"]) for s in sweeps]
        for agent in AGENTS
    }
    upper = slice(len(sizes) // 2, None)

    def growth(means: np.ndarray) -> float:
        return float(np.exp(np.polyfit(sizes[upper], np.log(means), 1)[0]))

    unfinished = int(np.count_nonzero(runs["loss"]))
    text = "Every agent opens the lock in the end, so the counts are final (runs that do not)"
    claims = [check(text, equals(unfinished, 0))]
    for name, samples in mistakes.items():
        factor = bootstrap(growth, samples[upper])
        if name == "Q-learning":
            text = "Q-learning's mistakes grow exponentially (factor for each further state)"
            claims.append(check(text, within(factor, 1.5), published="exponential"))
        else:  # On these sizes, even a cubic grows by less.
            text = f"Those of {name} do not"
            claims.append(check(text, within(factor, high=1.25), published="polynomial"))

    picture, ax = panels()
    ax.plot(sizes, 2.0 ** np.array(sizes), ":", color="0.25", label="2 to the power of the states")
    lines(ax, mistakes, sizes, yscale="log", xlabel="states", ylabel="mistakes", xticks=sizes)
    yield Finding(
        name="lock",
        picture=picture,
        data=runs,
        printed="The slides say that the sample complexity of Q-learning can be exponential, and "
        "that of Delayed Q-learning never is.",
        ours="A lock of two actions and no noise, so that m = 1 is enough. γ = .95, ε = .1, 40 "
        "runs. Q-learning starts at 0 and explores only by breaking ties: with epsilon-greedy "
        "exploration its mistakes would never end.",
        claims=claims,
    )
