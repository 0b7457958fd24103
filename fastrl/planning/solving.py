"""The optimal values and policy of an MDP, or of many."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.mdp import MDP
from fastrl.planning import dense
from fastrl.planning.average import continuing, solve_average
from fastrl.planning.batches import solve_list
from fastrl.planning.discounted import SWEEPS, refine_solution, solve_discounted
from fastrl.planning.horizons import checked_criterion, solve_stages
from fastrl.planning.scales import accurate_in_each_state
from fastrl.planning.solution import (
    OVERFLOW,
    AverageSolution,
    NotFiniteError,
    Solution,
    check_finite,
    naming_states,
)
from fastrl.planning.traps import solve_with_traps

METHODS = tuple(SWEEPS)
_DENSE_METHODS = ("auto", "policy_iteration")
_ROUNDING_SHARE = 1e-9  # A bound above this share of the values is more than plain rounding.


@overload
def solve(  # type: ignore[overload-overlap]
    mdp: MDP, method: str = ..., tol: float = ..., *, criterion: Literal["average"]
) -> AverageSolution: ...
@overload
def solve(
    mdp: MDP,
    method: str = ...,
    tol: float = ...,
    *,
    criterion: str | None = ...,
    horizon: int | None = ...,
    final: ArrayLike | None = ...,
) -> Solution: ...
@overload
def solve(  # type: ignore[overload-overlap]
    mdp: Iterable[MDP],
    method: str = ...,
    tol: float = ...,
    *,
    criterion: Literal["average"],
    n_jobs: int | None = ...,
) -> list[AverageSolution]: ...
@overload
def solve(
    mdp: Iterable[MDP],
    method: str = ...,
    tol: float = ...,
    *,
    criterion: str | None = ...,
    horizon: int | None = ...,
    final: ArrayLike | None = ...,
    n_jobs: int | None = ...,
) -> list[Solution]: ...
def solve(
    mdp: MDP | Iterable[MDP],
    method: str = "auto",
    tol: float = 1e-8,
    *,
    criterion: str | None = None,
    horizon: int | None = None,
    final: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Solve V*(s) = max_a (r[s, a] + gamma * sum_t P[s, a, t] V*(t)), or for the average reward.

    Args:
        mdp: An MDP, or a list of MDPs of any sizes, which gives a list.
        method: "value_iteration", "policy_iteration", "modified_policy_iteration", or "auto",
            which sweeps while that converges fast and then solves policies directly. At gamma 1
            all are policy iteration, and with a horizon all are backward induction.
        tol: The error allowed in the values themselves, not in the residual (correction E6).
            `error_bound` exceeds it only where float64 can prove no less.
        criterion: "discounted", "finite_horizon" or "average". By default it is the second if
            there is a `horizon` or the MDP has stages, and otherwise the first.
        horizon: The number of steps, if it is fixed. Arrays then have a first axis of stages.
        final: The values (S,) after the last stage, 0 by default.
        n_jobs: Threads for a list, as in joblib. All cores by default.

    Returns:
        A `Solution` with `v`, `q`, `policy`, `error_bound` and `iterations`, or a list of them.
        Under "average" it also has `gain`, which `tol` and `error_bound` are for; `v` is the bias.

    Raises:
        ValueError: At gamma 1, if a total can rise for ever or has no limit, or if none is finite.
            It names a state.

    Example:
        >>> solution = solve(MDP([[[1], [1]]], [[1, 3]], gamma=0.5))
        >>> solution.v, solution.policy.tolist()
        (array([6.]), [1])
        >>> solve(MDP([[[1], [1]]], [[1, 3]], gamma=0.5), criterion="average").gain
        array([3.])
    """
    if method not in METHODS:
        checks.choice("method", method, METHODS)
    if type(tol) is not float or not 0.0 < tol < 1.0:  # The full check is slow beside a solve.
        tol = checks.number("tol", tol, 0, above=True)
    if isinstance(mdp, MDP):
        return _with_terminal_values(mdp, _solve_one(mdp, method, tol, criterion, horizon, final))
    mdps = list(mdp) if isinstance(mdp, Iterable) else [mdp]
    for kind in set(map(type, mdps)):
        if not issubclass(kind, MDP):
            raise TypeError(f"solve takes an MDP or a list of MDPs, not {kind.__name__}.")

    def alone(i: int) -> Solution:
        try:
            return _solve_one(mdps[i], method, tol, criterion, horizon, final)
        except NotFiniteError as error:
            raise NotFiniteError(f"In MDP {i} of the list, {mdps[i].label!r}: {error}") from None

    batched = criterion in (None, "discounted") and horizon is None and final is None
    solutions = solve_list(mdps, method if batched else None, tol, alone, n_jobs)
    return list(map(_with_terminal_values, mdps, solutions))


def _with_terminal_values(mdp: MDP, solution: Solution) -> Solution:
    """Fill in the terminal states' values, which planners leave at 0 and count in the rewards."""
    if mdp.dynamics is mdp.given_dynamics:
        return solution
    values = mdp.terminal_values
    return solution._replace(v=solution.v + values, q=solution.q + values[:, None])


def _solve_one(
    mdp: MDP, method: str, tol: float, criterion: str | None, horizon: Any, final: Any
) -> Any:
    criterion, stages = checked_criterion(mdp, criterion, horizon, final)
    if stages is not None:
        return solve_stages(mdp, stages, final)
    solution: Solution | AverageSolution
    if criterion == "average":
        solution = _solve_average(mdp, method == "policy_iteration", tol)
        values = solution.gain
    else:
        solution = _solve_discounted(mdp, method, tol)
        values = solution.v
    bound = solution.error_bound
    if bound > tol and bound > _ROUNDING_SHARE * abs(values[values > -math.inf]).max(initial=0):
        warnings.warn(
            f"The values of {mdp.label!r} are proven only to within {bound:.3g}, not tol={tol:g}. "
            "Some policy lasts so long that rounding could add up to that.",
            RuntimeWarning,
            stacklevel=3,
        )
    return solution


def _solve_average(mdp: MDP, exact: bool, tol: float) -> AverageSolution:
    through_blas = not exact and dense.suits(mdp) and not mdp.terminal.any()
    solution = dense.solve_dense_average(mdp, tol) if through_blas else None
    return solution or solve_average(mdp.derived(continuing), tol, exact)


def _solve_discounted(mdp: MDP, method: str, tol: float) -> Solution:
    if mdp.gamma == 1:
        with naming_states(mdp.dynamics.space.state):
            solution = solve_with_traps(mdp.outcomes)
    elif method in _DENSE_METHODS and dense.suits(mdp):
        solution = dense.solve_dense(mdp, method == "policy_iteration", tol)
        if not solution.error_bound <= tol:
            check_finite(solution.v, OVERFLOW)
            solution = refine_solution(mdp.outcomes, mdp.gamma, tol, solution)
    else:
        solution = solve_discounted(mdp.outcomes, mdp.gamma, method, tol)
    if mdp.gamma < 1 and solution.error_bound > tol:
        solution = accurate_in_each_state(mdp.outcomes, mdp.gamma, solution)
    return solution
