"""Exploration tables, admissible heuristics and the pairs that they prune (Mann 2012, chapter 5).

A heuristic W is a number or (S, A): what an agent takes as `initial_q`. Forbidden pairs and
terminal states put no condition on it. Nor is W <= V_MAX asked for, which only the bounds need.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrl import checks, theory
from fastrl.mdp import MDP
from fastrl.mdp.arguments import boolean, numeric, shaped
from fastrl.mdp.columns import Columns
from fastrl.planning.reference import value_scales
from fastrl.transfer.arguments import (
    ROUNDING,
    checked_mdp,
    discounted,
    pair_values,
    solved,
    with_outcomes,
)


def pruned_mdp(mdp: MDP, exploration_table: ArrayLike) -> MDP:
    """Return the MDP in which only the pairs of a table are allowed (Definition 5.4).

    Args:
        exploration_table: A mask (S, A) of the pairs that may be tried.

    >>> fr.transfer.pruned_mdp(fr.envs.bandit([0.75, 0.5]), [[False, True]]).rewards
    array([[-inf,  0.5]])
    """
    checked_mdp("mdp", mdp)
    table = _pair_mask("exploration_table", exploration_table, mdp) & mdp.allowed
    for s in np.flatnonzero(~(table.any(axis=1) | mdp.terminal)):
        raise ValueError(f"exploration_table leaves no allowed action in state {s}.")
    return mdp.replace(allowed=table)


def optimality_loss(mdp: MDP, exploration_table: ArrayLike) -> float:
    """Return max over s of V*(s) - V*_pruned(s) (Definition 5.5).

    It is exactly 0 if the table keeps an optimal policy.

    Args:
        exploration_table: A mask (S, A) of the pairs that may be tried.

    >>> fr.transfer.optimality_loss(fr.envs.bandit([0.75, 0.5]), [[False, True]])
    0.25
    """
    best, pruned = solved("mdp", mdp).v, pruned_mdp(mdp, exploration_table)
    loss = best - solved("mdp", pruned.replace(label=f"the pruned {mdp.label}")).v
    return float(loss.max(initial=0.0, where=loss > ROUNDING * value_scales(mdp).min(axis=1)))


def induced_mdp(mdp: MDP, known: ArrayLike, q: ArrayLike | None = None) -> MDP:
    """Return the MDP that agrees with `mdp` on the known pairs (Definition 5.1).

    Args:
        known: A mask (S, A). Every other pair stays where it is and pays (1 - gamma) q(s, a).
        q: A number or (S, A), by default V_MAX. R-MAX plans with unknown pairs fixed at q instead,
            which gives the same V* but other action values (correction E10).

    >>> fr.transfer.induced_mdp(fr.envs.bandit([0.75, 0.5]), known=[[True, False]]).rewards
    array([[0.75, 1.  ]])
    """
    discounted("mdp", mdp, "an unknown pair pays (1 - gamma) times its value")
    is_known = _pair_mask("known", known, mdp)
    values = pair_values("q", mdp.value_range[1] if q is None else q, mdp)
    outcomes = mdp.replace(terminal_values=0).outcomes
    pair = np.arange(is_known.size).repeat(np.diff(outcomes.first))
    true = *np.divmod(pair, mdp.n_actions), *outcomes[1:5]
    s, a = np.nonzero(outcomes.allowed & ~is_known)
    loops = np.broadcast_arrays(s, a, s, 1.0, (1 - mdp.gamma) * values[s, a], False)
    columns = {
        name: np.concatenate([column[is_known.flat[pair]], loop])
        for name, column, loop in zip(Columns._fields, true, loops, strict=True)
    }
    noise = None if mdp.noise is None else mdp.noise * is_known
    return with_outcomes(mdp, columns, noise=noise, label=f"induced {mdp.label}")


def nice_set(
    mdp: MDP, q: ArrayLike, epsilon1: float, exploration_table: ArrayLike | None = None
) -> np.ndarray:
    """Return the mask (S, A) of the pairs with a small Bellman residual (Equation 5.7).

        q(s, a) - (R(s, a) + gamma sum P(s' | s, a) max q(s', .)) <= 3 epsilon1

    They are to Delayed Q-learning what the known pairs are to R-MAX, so `induced_mdp` takes the
    mask. The print subtracts the sum from R (correction E14). Terminal rows are false.

    Args:
        q: An agent's action values: a number or (S, A), as `keep="q"` gives for one run.
        epsilon1: The agent's parameter of that name.
        exploration_table: The pairs that it prunes are in neither the set nor the maximum. Nor are
            those that are forbidden, or whose value is -inf.

    >>> fr.transfer.nice_set(fr.envs.bandit([0.75, 0.5]), q=1, epsilon1=0.1)
    array([[ True, False]])
    """
    limit = 3 * checks.number("epsilon1", epsilon1, 0)
    given = numeric("q", q)
    table = shaped("q", given, checked_mdp("mdp", mdp).allowed.shape) if given.ndim else given
    kept = mdp.outcomes.allowed & (table != -np.inf)
    if exploration_table is not None:
        kept &= _pair_mask("exploration_table", exploration_table, mdp)
    for s in np.flatnonzero(~(kept.any(axis=1) | mdp.terminal)):
        raise ValueError(f"In state {s}, every allowed action is pruned or has the value -inf.")
    values = pair_values("q", np.where(kept, table, 0), mdp)
    ahead = mdp.gamma * next_values(mdp, np.where(kept, values, -np.inf))
    residual = values - mdp.outcomes.mean_reward - ahead
    return kept & (residual <= limit + 1e-12 * (abs(values) + abs(ahead)))


def next_values(mdp: MDP, q: np.ndarray) -> np.ndarray:
    """Each pair's mean of max q(s', .), as (S, A). The end of an episode counts as 0."""
    outcomes = mdp.outcomes
    v = np.where(outcomes.done, 0, q.max(axis=1)[outcomes.next_state])
    pair = np.arange(q.size).repeat(np.diff(outcomes.first))
    return np.bincount(pair, outcomes.probability * v, q.size).reshape(q.shape)


def good_actions(mdp: MDP, alpha: float = 0.0) -> np.ndarray:
    """Return the mask (S, A) of the alpha-good pairs: Q* >= V* - alpha (Definition 5.16).

    Terminal rows are all true.

    Args:
        alpha: In reward units. As an exploration table, the mask loses at most alpha / (1 - gamma).

    >>> fr.transfer.good_actions(fr.envs.bandit([0.9, 0.8, 0.1]), alpha=0.1)
    array([[ True,  True, False]])
    """
    return near_best(solved("mdp", mdp).q, checks.number("alpha", alpha, 0))


def near_best(q: np.ndarray, alpha: float) -> np.ndarray:
    """Which of the values (..., S, A) are within alpha of their state's best, rounding aside."""
    v = q.max(axis=-1, keepdims=True)
    return q >= v - alpha - ROUNDING * (abs(v) + alpha)


def admissible_states(mdp: MDP, heuristic: ArrayLike, alpha: float | None = None) -> np.ndarray:
    """Return the mask (S,) of the states where W >= Q* for every action (Equation 5.8).

    Terminal states are true, so `.all()` says whether the heuristic is admissible, or weakly so.

    Args:
        heuristic: W, a number or (S, A).
        alpha: If given, W >= Q* is needed only for some alpha-good action (Definition 5.18).

    >>> fr.transfer.admissible_states(fr.envs.bandit([0.9, 0.8]), [[0.5, 1]], alpha=0.1)
    array([ True])
    """
    optimistic = _optimistic(mdp, heuristic)
    if alpha is None:
        return (optimistic | ~mdp.allowed).all(axis=1)
    return (optimistic & good_actions(mdp, alpha)).any(axis=1)


def weakness(mdp: MDP, heuristic: ArrayLike) -> float:
    """Return the least alpha for which W is alpha-weak admissible (Definition 5.18).

        max over s of min {V*(s) - Q*(s, a) : W(s, a) >= Q*(s, a)}

    It is infinite if W underestimates every action of some state (correction E13).

    Args:
        heuristic: W, a number or (S, A).

    >>> fr.transfer.weakness(fr.envs.bandit([0.75, 0.5]), [[0, 1]])
    0.25
    """
    v, q, *_ = solved("mdp", mdp)
    return float(np.where(_optimistic(mdp, heuristic), v[:, None] - q, np.inf).min(axis=1).max())


def implicit_table(
    mdp: MDP, heuristic: ArrayLike, eta: float = 0.0, *, printed: bool = False
) -> np.ndarray:
    """Return the mask (S, A) of the pairs that a greedy agent which starts from W may ever try.

        W(s, a) >= V*(s) - alpha / (1 - gamma) - eta

    Args:
        heuristic: W, a number or (S, A). alpha is its weakness. If that is infinite, all may be
            tried.
        eta: How far the agent's estimates may fall short.
        printed: Use alpha for alpha / (1 - gamma), as Equation 5.11 does. That rules out pairs
            which agents do try (correction E12).

    >>> fr.transfer.implicit_table(fr.envs.bandit([0.75, 0.5]), [[1, 0.6]])
    array([[ True, False]])
    """
    margin = _margin(mdp, heuristic, eta, printed)
    w = pair_values("heuristic", heuristic, mdp)
    scales = value_scales(mdp).min(axis=1, keepdims=True) + abs(w)
    return (margin >= -ROUNDING * scales) & mdp.allowed | mdp.terminal[:, None]


def pruned_pairs(mdp: MDP, heuristic: ArrayLike, eta: float = 0.0, *, printed: bool = False) -> int:
    """Return how many allowed pairs `implicit_table` rules out: X and Y of Theorems 5.20 to 6.4.

    It takes the same arguments. For R-MAX `eta` is epsilon / 2, and for Delayed Q-learning 0.

    >>> fr.transfer.pruned_pairs(fr.envs.bandit([0.75, 0.5]), [[1, 0.6]])
    1
    """
    return int((~implicit_table(mdp, heuristic, eta, printed=printed) & mdp.allowed).sum())


def excess(mdp: MDP, heuristic: ArrayLike, *, printed: bool = False) -> float:
    """Return how far W lies above the threshold of `implicit_table`, summed (Theorem 5.21).

    >>> fr.transfer.excess(fr.envs.bandit([0.75, 0.5]), [[1, 0.6]])
    0.25
    """
    return float(_margin(mdp, heuristic, 0.0, printed)[mdp.outcomes.allowed].clip(min=0).sum())


def _optimistic(mdp: MDP, heuristic: Any) -> np.ndarray:
    q = solved("mdp", mdp).q
    covered = pair_values("heuristic", heuristic, mdp) >= q - ROUNDING * value_scales(mdp)
    return covered & mdp.allowed | mdp.terminal[:, None]


def _margin(mdp: MDP, heuristic: Any, eta: float, printed: bool) -> np.ndarray:
    """W less the threshold below which a pair is never tried."""
    discounted("mdp", mdp, "the threshold has alpha / (1 - gamma)")
    eta, printed = checks.number("eta", eta, 0), checks.flag("printed", printed)
    if (alpha := weakness(mdp, heuristic)) == np.inf:
        return np.full(mdp.allowed.shape, np.inf)
    v = solved("mdp", mdp).v
    threshold = theory.pruning_threshold(v, mdp.gamma, alpha, eta, printed=printed)
    return pair_values("heuristic", heuristic, mdp) - threshold[:, None]


def _pair_mask(name: str, mask: Any, mdp: MDP) -> np.ndarray:
    """Booleans (S, A)."""
    return shaped(name, boolean(name, mask), mdp.allowed.shape)
