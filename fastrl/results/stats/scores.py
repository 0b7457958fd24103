"""Each agent's score in each run on each environment, for statistics over all environments."""

from typing import NamedTuple

import numpy as np

from fastrl import checks
from fastrl.results import Results
from fastrl.results.stats import metrics

_LOSSES = ("loss", "policy_loss")
_NORMALISABLE = ("reward", "regret", "policy_regret", *_LOSSES)
_ROUNDING = 1e-9  # Values that differ by less than this share of their size are equal.
_INSTEAD = 'Use "loss", or leave the scores as they are (normalize=False, --no-normalize).'


class Sample(NamedTuple):
    """The runs of one cell."""

    seeds: np.ndarray
    values: np.ndarray


def by_agent(results: Results, metric: str, normalize: bool) -> dict[str, list[Sample]]:
    """Each agent's final values on each environment, which every agent must have run on."""
    normalize, cells = checks.flag("normalize", normalize), metrics.by_labels(results)
    metrics.read(results, metric)
    envs, agents = (dict.fromkeys(column) for column in zip(*cells, strict=True))
    for env, agent in ((e, a) for a in agents for e in envs if (e, a) not in cells):
        raise ValueError(
            f"{agent} has no runs on {env}, and a score over environments needs every agent on "
            "every one. Run it there, or leave one of them out with select()."
        )

    def sample(cell: Results) -> Sample:
        values = metrics.final_values(cell, metric, finite=False).astype(float)
        seeds = cell.runs["seed"].to_numpy()
        return Sample(seeds, _normalised(cell, metric, values) if normalize else values)

    return {agent: [sample(cells[env, agent]) for env in envs] for agent in agents}


def name_of(metric: str, normalize: bool) -> str:
    """The score, in words. A normalised loss or regret is no cost, so it is not called one."""
    words = metric.replace("_", " ")
    return f"normalised score ({words})" if normalize else words


def _normalised(cell: Results, metric: str, values: np.ndarray) -> np.ndarray:
    """Scores on which the uniform policy has a mean of 0, and an optimal one of 1."""
    if metric not in _NORMALISABLE:
        raise ValueError(
            f"{metric} has no value for the uniform policy, so it cannot be normalised. {_INSTEAD}"
        )
    env = metrics.labels(cell)[0]
    best, uniform = (cell.runs[name].to_numpy() for name in ("optimal_value", "uniform_value"))
    span = best - uniform
    if np.isnan(span).any():
        raise ValueError(
            f"The optimal or the uniform policy's value on {env} is not finite, or was not stored, "
            "so scores cannot be normalised. Give normalize=False (--no-normalize)."
        )
    if (span <= _ROUNDING * np.maximum(abs(best), abs(uniform))).any():
        raise ValueError(
            f"The uniform policy is optimal on {env}, so scores there cannot be normalised. Leave "
            "it out with select(), or give normalize=False (--no-normalize)."
        )
    if metric not in _LOSSES:
        values = values / _periods(cell, metric)
    return (values - uniform) / span if metric == "reward" else 1 - values / span


def _periods(cell: Results, metric: str) -> np.ndarray:
    """Each run's number of steps or episodes: those of which a policy's value is the mean gain."""
    criterion, name = metrics.constant(cell, "criterion"), metrics.name_of(cell)
    undiscounted = metrics.constant(cell, "gamma") == 1
    if criterion == "finite_horizon":
        comparable = undiscounted or metric != "reward"
    else:
        whole_episodes = undiscounted and not cell.settings.get("horizon")
        comparable = criterion == "average" or whole_episodes
    if not comparable:
        raise ValueError(
            f"The {metric} of {name} cannot be normalised: it is a plain sum over the steps taken, "
            f"while the policies' values are discounted or ignore the time limit. {_INSTEAD}"
        )
    unit = "steps" if criterion == "average" else "episodes"
    if not (counts := cell.runs[unit].to_numpy()).all():
        raise ValueError(
            f"A run of {name} completed no {unit}, so its {metric} cannot be normalised. {_INSTEAD}"
        )
    return counts
