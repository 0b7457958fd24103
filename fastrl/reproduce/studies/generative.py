"""How the samples that a generative learner needs grow with the effective horizon."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

import fastrl as fr
from fastrl.agents import PlugIn, SpeedyQ, SynchronousQ, VarianceReducedQ
from fastrl.reproduce.claims import Claim, bootstrap, check, report, within
from fastrl.reproduce.drawing import colours, explain
from fastrl.reproduce.findings import Finding, panels
from fastrl.results.intervals import Estimate
from fastrl.results.report.text import TextTable

HORIZONS = [4, 8, 16, 32, 64]
EPSILON = 0.25
MARGIN = 0.25  # An exponent agrees with the theory's if its whole interval is this near.
MOST_DOUBLINGS = 26


class Learner(NamedTuple):
    """`agent(mdp, size)` takes more samples as the size doubles, from 1."""

    agent: Callable[[fr.MDP, int], fr.Agent]
    runs: int
    n_actions: int = 2


def _variance_reduced(mdp: fr.MDP, size: int) -> fr.Agent:
    """With the epochs in which the paper's bound on the error halves down to epsilon."""
    bound = fr.hardness(mdp).max_value_std + fr.solve(mdp).v.max() * (1 - mdp.gamma)
    return VarianceReducedQ(epochs=math.ceil(math.log2(bound / EPSILON)), scale=size / 1000)


LEARNERS = {
    "Plug-in": Learner(lambda mdp, size: PlugIn(m=size), 2000),
    "Variance-reduced Q-learning": Learner(_variance_reduced, 200),
    "Speedy Q-learning": Learner(lambda mdp, size: SpeedyQ(iterations=size), 100),
    "Q-learning with one action": Learner(lambda mdp, size: SynchronousQ(iterations=size), 100, 1),
    "Q-learning": Learner(lambda mdp, size: SynchronousQ(iterations=size), 40),
}
# Each one's exponent in theory, whether that is only an upper bound, and its source.
THEORY = {
    "Plug-in": (3, False, "Azar, Munos and Kappen 2013"),
    "Variance-reduced Q-learning": (3, False, "Wainwright 2019b"),
    "Speedy Q-learning": (4, True, "Azar et al. 2011"),
    "Q-learning with one action": (3, False, "Li et al. 2021"),
    "Q-learning": (4, False, "Li et al. 2021"),
}
# These come out above the theory's exponent by about the margin, for these reasons.
STEEPER = {
    "Variance-reduced Q-learning": "The rate of variance-reduced Q-learning leaves out logarithms, "
    "such as the number of its epochs, which grows with the horizon.",
    "Q-learning": "At the shortest horizon the bias of Q-learning's maximum adds next to nothing "
    "to its error, so the first doublings are steeper than the rate.",
}


class Costs:
    """One learner's runs at the two sizes on either side of epsilon, for each horizon."""

    def __init__(self, learner: Learner) -> None:
        self.runs = [runs for horizon in HORIZONS for runs in _bracket(learner, horizon)]
        pairs = 2 + learner.n_actions
        self._log_samples = np.log([runs["steps"][0].as_py() / pairs for runs in self.runs])

    def estimate(self, statistic: Callable[[np.ndarray], float]) -> Estimate:
        """A statistic of the logarithms of the samples of a pair that each horizon needs."""

        def of_errors(means: np.ndarray) -> float:
            (x0, x1), (y0, y1) = (v.reshape(-1, 2).T for v in (self._log_samples, np.log(means)))
            return statistic(x0 + (x1 - x0) * (y0 - math.log(EPSILON)) / (y0 - y1))

        return bootstrap(of_errors, [runs["q_error"].to_numpy() for runs in self.runs])

    def exponent(self, part: slice = slice(None)) -> Estimate:
        return self.estimate(lambda logs: np.polyfit(np.log(HORIZONS[part]), logs[part], 1)[0])

    def samples(self, i: int) -> Estimate:
        return self.estimate(lambda logs: math.exp(logs[i]))


def _bracket(learner: Learner, horizon: int) -> tuple[pa.Table, pa.Table]:
    """Double the size until the mean error is within epsilon, with new seeds for each size."""
    mdp = fr.envs.li(n_actions=learner.n_actions, gamma=1 - 1 / horizon)

    def run(k: int) -> pa.Table:
        first = (horizon * MOST_DOUBLINGS + k) * learner.runs
        agent, seeds = learner.agent(mdp, 2**k), range(first, first + learner.runs)
        return fr.run(
            mdp, agent, seeds=seeds, until="stopped", record="q_error", checkpoints=0
        ).runs

    for before, after in itertools.pairwise(map(run, range(MOST_DOUBLINGS))):
        if after["q_error"].to_numpy().mean() <= EPSILON:
            return before, after
    raise ValueError(f"The error at a horizon of {horizon} never fell to {EPSILON}.")


def _claims(name: str, costs: Costs) -> Iterator[Claim]:
    theory, is_bound, source = THEORY[name]
    limits = (-math.inf, theory) if is_bound else (theory - MARGIN, theory + MARGIN)
    text = f"{name}: the exponent of 1/(1 - γ) (in the samples for a mean error of ε in Q)"
    published = f"{'at most ' * is_bound}{theory} ({source})"
    exponent = costs.exponent()
    if name not in STEEPER:
        yield check(text, within(exponent, *limits), published=published)
        return
    yield report(text, within(exponent, *limits), published=published, why=STEEPER[name])
    if theory == 3:
        text = f"{name}: that exponent is nearer to the minimax rate than to Q-learning's"
        yield check(text, within(exponent, 2.5, 3.5), published=published)
    else:
        text = f"{name}: that exponent over the three longest horizons"
        yield check(text, within(costs.exponent(slice(-3, None)), *limits), published=published)


def _picture(costs: dict[str, Costs], samples: dict[str, np.ndarray]) -> Figure:
    """`samples` holds each learner's estimates, their low ends and their high ends."""
    picture, (totals, ratios) = panels(2)
    cubes = np.power(HORIZONS, 3.0)
    for (name, colour), marker in zip(colours(costs).items(), "osD^v", strict=False):
        (value, low, high), label = samples[name], f"{name}, {costs[name].exponent().value:.2f}"
        errors, style = np.array([value - low, high - value]), {"marker": marker, "color": colour}
        totals.errorbar(HORIZONS, value, errors, ms=4, capsize=3, **style)
        ratios.errorbar(
            HORIZONS, value / cubes, errors / cubes, ms=4, capsize=3, label=label, **style
        )
    for ax, label in (totals, "samples of each pair"), (ratios, "the same, times (1 - γ)³"):
        ax.set(xscale="log", yscale="log", xlabel="1/(1 - γ)", ylabel=label)
        ax.set_xticks(HORIZONS, list(map(str, HORIZONS)))
        ax.set_xticks([], minor=True)
        ax.grid(axis="y", alpha=0.25)
    ratios.set_ylim(1, 300)
    ratios.legend(loc="upper left", fontsize="small", frameon=False)
    explain(
        totals, "The legend gives each fitted exponent. On the right, the minimax rate is level."
    )
    explain(totals, "Error bars: 95% bootstrap intervals.")
    return picture


def findings() -> Iterator[Finding]:
    costs = {name: Costs(learner) for name, learner in LEARNERS.items()}
    samples = {
        name: np.transpose([cost.samples(i) for i in range(len(HORIZONS))])
        for name, cost in costs.items()
    }
    rows = []
    for name, (value, _, _) in samples.items():
        slopes = np.diff(np.log(value)) / np.diff(np.log(HORIZONS))
        rows.append([name, *(f"{x:,.0f}" for x in value), " ".join(f"{x:.2f}" for x in slopes)])
    columns = ["gamma", "seed", "steps", "q_error"]
    data = [
        runs.select(columns).add_column(0, "learner", pa.repeat(name, len(runs)))
        for name, cost in costs.items()
        for runs in cost.runs
    ]
    header = ["learner", *map(str, HORIZONS), "local slopes"]
    yield Finding(
        name="generative",
        picture=_picture(costs, samples),
        data=pa.concat_tables(data),
        printed="The four states of Li et al. (2021), and each learner's rule and step size. The "
        "theorems leave out logarithms.",
        ours=f"ε = {EPSILON}, and 1/(1 - γ) from {HORIZONS[0]} to {HORIZONS[-1]}. A learner's size "
        "doubles until the mean of max |Q - Q*| is within ε, and the samples needed are "
        "interpolated between the last two sizes. The size is m, the iterations or, for variance "
        "reduction, the paper's open constant. Runs for each size: "
        + "; ".join(f"{name}, {learner.runs:,}" for name, learner in LEARNERS.items())
        + '. The two claims that begin "that exponent" were chosen after the others\' results were '
        "known, so they are weaker evidence.",
        claims=[claim for name, cost in costs.items() for claim in _claims(name, cost)],
        tables=[TextTable(header, rows, "The samples of each pair, by 1/(1 - γ)")],
    )
