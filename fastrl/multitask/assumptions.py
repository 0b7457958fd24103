"""The assumptions of independence on a domain (Mann 2012, Definitions 7.1 and 7.2)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.mdp import MDP
from fastrl.multitask.domain import Domain
from fastrl.multitask.sampled import AnyDomain, checked_domain
from fastrl.multitask.tables import good_sets
from fastrl.results.limits import check_memory
from fastrl.results.stats import intervals
from fastrl.transfer.arguments import ROUNDING, discounted, pair_values, with_outcomes
from fastrl.transfer.pruning import next_values


class Independence(NamedTuple):
    """Whether each assumption holds or, for a `SampledDomain`, passes a test."""

    action_values: bool
    """IAV: the optimal values of all pairs are mutually independent."""
    states: bool
    """IS: the states' sets of alpha-good actions are mutually independent."""
    p_values: tuple[float, float] | None = None
    """Those of the two tests, or None if the answers are exact."""


def independence(
    domain: AnyDomain,
    alpha: float = 0.0,
    *,
    tau: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
) -> Independence:
    """Return whether a domain has independent action values (IAV) and independent states (IS).

    For a `Domain` the answer is exact: each task's probability is compared with the product of the
    marginal ones. A `SampledDomain` is tested on `tau` tasks, by Fisher's exact test on each two
    events of different pairs or states, with Bonferroni's correction. The events are that a value
    lies above one of its quartiles, and that an action is good. Dependence that shows only among
    three or more of them goes unseen.

    Args:
        alpha: An action is good if its value is within alpha of the best.
        tau, seed: How many tasks a `SampledDomain` draws, and which.
        confidence: An assumption that holds passes its test with at least this probability.

    >>> fr.multitask.independence(fr.multitask.reset_domain(2))
    Independence(action_values=False, states=False, p_values=None)
    """
    alpha, level = checks.number("alpha", alpha, 0), 2 * intervals.tail_probability(confidence)
    tau = checks.count("tau", tau, 20)
    domain = checked_domain(domain)
    tasks = domain if isinstance(domain, Domain) else domain.finite(tau, seed=seed)
    possible = np.flatnonzero(tasks.probabilities)
    q = tasks.optimal_q(possible)
    scales = abs(q).max(axis=(0, 2), where=tasks.usable, initial=0.0)
    ranks = _ranks(q[:, tasks.usable], ROUNDING * scales[tasks.usable.nonzero()[0]])
    good = good_sets(tasks, possible, q, alpha)
    if tasks is domain:
        weights = tasks.probabilities[possible]
        sets = np.column_stack([_labels(good[:, s]) for s in range(tasks.n_states)])
        return Independence(_is_product(ranks, weights), _is_product(sets, weights))
    quartiles = np.quantile(ranks, [0.25, 0.5, 0.75], axis=0, method="lower").T
    # Nothing lies above the highest value, so the next lower one stands in for such a quartile.
    events = ranks[..., None] > np.minimum(quartiles, ranks.max(axis=0)[:, None] - 1)
    p_values = _p_value(events), _p_value(good)
    return Independence(p_values[0] >= level, p_values[1] >= level, p_values)


def task_from_values(mdp: MDP, q: ArrayLike, *, bernoulli: bool = False) -> MDP:
    """Return the MDP with the transitions of `mdp` whose optimal action values are `q`.

        R(s, a) = q(s, a) - gamma sum P(s' | s, a) max q(s', .)

    A sampler that draws each entry of `q` on its own thus gives a domain with independent action
    values, and one that draws each row on its own a domain with independent states.

    Args:
        mdp: It also gives gamma, the start, the forbidden pairs and the terminal states. Those are
            worth 0.
        q: (S, A).
        bernoulli: Whether rewards are 0/1 draws, for which each R must lie between 0 and 1.

    >>> fr.solve(fr.multitask.task_from_values(fr.envs.reset_chain(1, 2), [[3, 4]])).q.round(6)
    array([[3., 4.]])
    """
    discounted("mdp", mdp, "at gamma 1, rewards need not determine the values")
    values, usable = pair_values("q", q, mdp), mdp.outcomes.allowed
    rewards = values - mdp.gamma * next_values(mdp, np.where(usable, values, -np.inf))
    columns = mdp.to_columns()
    columns["reward"] = rewards[columns["state"], columns["action"]]
    return with_outcomes(mdp, columns, terminal_values=None, bernoulli=bernoulli, label=mdp.label)


def _ranks(values: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Each column's distinct values, numbered from 0 upwards. Those within its tolerance tie."""
    order = values.argsort(axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    rises = np.diff(ordered, axis=0, prepend=ordered[:1]) > tolerances
    return np.take_along_axis(rises.cumsum(axis=0), order.argsort(axis=0), axis=0)


def _labels(rows: np.ndarray) -> np.ndarray:
    """A number for each row, from 0, which equal rows share."""
    return np.unique(rows, axis=0, return_inverse=True)[1].ravel()


def _is_product(labels: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the columns (tasks, n) are mutually independent under the tasks' probabilities."""

    def log_probability(column: np.ndarray) -> np.ndarray:
        return np.log(np.bincount(column, weights)[column])

    product = sum(map(log_probability, labels.T))
    return np.allclose(log_probability(_labels(labels)), product, rtol=0, atol=1e-9)


def _p_value(events: np.ndarray) -> float:
    """The test that variables are independent, from some events of each: (tasks, variables, n)."""
    from scipy import stats

    n, flags = len(events), events.reshape(len(events), -1)
    varying = np.flatnonzero(flags.any(axis=0) & ~flags.all(axis=0))
    check_memory(f"A test of {varying.size:,} events", 50 * varying.size**2, "Use smaller tasks.")
    variable, indicators = varying // events.shape[2], flags[:, varying].astype(float)
    i, j = np.nonzero(variable[:, None] < variable)
    both = (indicators.T @ indicators).astype(np.int64)
    # Few of the 2 x 2 tables differ, and each is tested once.
    together, first, second = np.unique([both[i, j], both[i, i], both[j, j]], axis=1)
    law = stats.hypergeom(n, first, second)
    least = np.minimum(law.cdf(together), law.sf(together - 1)).min(initial=1.0)
    return float(min(2 * max(i.size, 1) * least, 1))
