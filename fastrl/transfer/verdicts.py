"""Whether a transfer was positive, neutral or negative (Mann 2012, Table 6.1)."""

from typing import Any, Literal, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.results import Results
from fastrl.results.stats import intervals

Outcome = Literal["positive", "neutral", "negative"]
MIN_RUNS = 5  # With fewer, no difference at all could be significant.


class Verdict(NamedTuple):
    """The outcome, and the evidence for it. Each pair of numbers is (with transfer, baseline)."""

    outcome: Outcome
    """"positive", "neutral" or "negative"."""
    optimality_loss: bool
    """Whether significantly more runs fail with transfer than without."""
    failed: tuple[float, float]
    """The shares of runs that failed."""
    sample_complexity: tuple[float, float]
    """The medians."""
    p_value: float
    """That of the test which decided."""


def outcome(optimality_loss: float, sample_complexity: float, baseline: float) -> Outcome:
    """Return "positive", "neutral" or "negative", by Table 6.1.

    Args:
        optimality_loss: Any loss makes a transfer negative.
        sample_complexity, baseline: With and without transfer. They decide if there is no loss.

    >>> fr.transfer.outcome(0, sample_complexity=200, baseline=900)
    'positive'
    """
    lost = optimality_loss is True or (
        optimality_loss is not False and checks.number("optimality_loss", optimality_loss, 0) > 0
    )
    for name, value in ("sample_complexity", sample_complexity), ("baseline", baseline):
        if value != np.inf:
            checks.number(name, value, 0)
    if lost or sample_complexity > baseline:
        return "negative"
    return "positive" if sample_complexity < baseline else "neutral"


def verdict(transferred: Results, baseline: Results, confidence: float = 0.95) -> Verdict:
    """Return the `Verdict` of Table 6.1 on two cells.

    There is optimality loss if the transferred agent fails more often, by Fisher's exact test.
    Otherwise the Mann-Whitney test compares sample complexities, a failed run's being infinite.

    Args:
        transferred, baseline: One cell each, run with `epsilon` and `until="settled"`.
        confidence: A difference that is not significant at this level is neutral.

    >>> agents = [fr.agents.RMax(m=5, initial_q=[[1, 0]]), fr.agents.RMax(m=5)]
    >>> task = fr.envs.bandit([1, 0])
    >>> results = fr.run(task, agents, seeds=20, epsilon=0.1, until="settled")
    >>> fr.transfer.verdict(*results.cells).outcome
    'positive'
    """
    from scipy import stats

    level = 2 * intervals.tail_probability(confidence)
    with_transfer = _complexities("transferred", transferred)
    without = _complexities("baseline", baseline)
    for column in "epsilon", "gamma", "n_states", "n_actions":
        if transferred.runs[column][0] != baseline.runs[column][0]:
            raise ValueError(f"The two cells differ in {column}, so they cannot be compared.")
    counts = [[np.isinf(runs).sum(), np.isfinite(runs).sum()] for runs in (with_transfer, without)]
    p_value = stats.fisher_exact(counts, alternative="greater").pvalue
    lost, rank = bool(p_value < level), 0.5
    if not lost:
        test = stats.mannwhitneyu(with_transfer, without)
        p_value = np.nan_to_num(test.pvalue, nan=1.0)  # It is NaN if all runs tie.
        rank = test.statistic / (with_transfer.size * without.size) if p_value < level else 0.5
    failed = float(np.isinf(with_transfer).mean()), float(np.isinf(without).mean())
    medians = float(np.median(with_transfer)), float(np.median(without))
    return Verdict(outcome(lost, rank, 0.5), lost, failed, medians, float(p_value))


def _complexities(name: str, results: Any) -> np.ndarray:
    if not isinstance(results, Results):
        raise TypeError(f"{name} must be Results, not {type(results).__name__}.")
    if len(results.cells) != 1:
        raise ValueError(f"{name} must be one cell. Choose it with select(env=..., agent=...).")
    column = results.runs["sample_complexity"]
    if column.null_count:
        raise ValueError(
            f"{column.null_count:,} of the {name} runs have no final sample complexity. Run an "
            'agent that settles, with epsilon and until="settled".'
        )
    if len(column) < MIN_RUNS:
        raise ValueError(f"A verdict needs at least {MIN_RUNS} {name} runs, not {len(column)}.")
    return column.to_numpy()
