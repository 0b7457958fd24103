"""`fastrl solve`."""

from typing import Annotated, Any

from typer import Option

import fastrl as fr
from fastrl.cli import common, parsing
from fastrl.cli.common import ENV_HELP, SPEC, Gamma, Json, option


def solve(
    env: Annotated[str, option(SPEC, ENV_HELP)],
    gamma: Gamma = None,
    method: Annotated[
        str, option("NAME", "value_iteration, policy_iteration, modified_policy_iteration.")
    ] = "auto",
    tol: Annotated[float, option("NUMBER", "The error allowed in values.")] = 1e-8,
    criterion: Annotated[str | None, option("NAME", "discounted, finite_horizon, average.")] = None,
    horizon: Annotated[str | None, option("N", "Plan for N steps only.")] = None,
    final: Annotated[str | None, option("VALUES", "Each state's value after step N.")] = None,
    rows: Annotated[int, Option(metavar="N", min=0, help="The most states to print.")] = 50,
    json: Json = False,
) -> None:
    """Print an environment's optimal values and policy."""
    if criterion == "average" and gamma is None:  # It plays no part, but some files need one.
        gamma = "1"
    mdp, *others = common.environments([env], gamma)
    if others:
        raise ValueError(f"solve takes one environment, and this grid has {len(others) + 1:,}.")
    steps = None if horizon is None else parsing.scalar(horizon)
    last = None if final is None else parsing.values(final)
    solution: Any = fr.solve(mdp, method, tol, criterion=criterion, horizon=steps, final=last)
    staged, average = solution.v.ndim == 2, criterion == "average"
    v, policy = (array[0] if staged else array for array in (solution.v, solution.policy))
    columns = {"gain": solution.gain, "bias": v} if average else {"value": v}
    facts = {
        "env": mdp.label,
        "gamma": mdp.gamma,
        "criterion": "finite_horizon" if staged else criterion or "discounted",
        "horizon": len(solution.v) if staged else None,
        "start_value": _at_start(mdp, solution.gain if average else v),
        "error_bound": float(solution.error_bound),
        "iterations": int(solution.iterations),
    }
    if json:
        from fastrl.mdp.names import storable

        names = {key: storable(getattr(mdp, key)) for key in ("state_names", "action_names")}
        fields = ["v", "q", "policy"] + ["gain"] * average
        arrays = {name: getattr(solution, name) for name in fields}
        print(common.to_json(facts | names | arrays))
    else:
        print(_table(mdp, columns, policy[:rows], facts))


def _at_start(mdp: "fr.MDP", values: Any) -> float | None:
    """Other states are left out, since they may be worth minus infinity."""
    return float(mdp.start[mdp.start > 0] @ values[mdp.start > 0]) if mdp.has_start else None


def _table(mdp: "fr.MDP", columns: dict[str, Any], policy: Any, facts: dict[str, Any]) -> str:
    from fastrl.mdp.names import texts
    from fastrl.results.report.text import TextTable, render

    states = texts(mdp.state_names or range(len(policy)))
    actions = texts(mdp.action_names or range(mdp.n_actions))
    chosen = ["(terminal)" if mdp.terminal[s] else actions[a] for s, a in enumerate(policy)]
    rows = [
        [states[s], action, *(f"{column[s]:.8g}" for column in columns.values())]
        for s, action in enumerate(chosen)
    ]
    title = f"{mdp.label}: {mdp.n_states:,} states, {mdp.n_actions:,} actions, "
    title += "average reward" if "gain" in columns else f"gamma {mdp.gamma}"
    title += f", with {facts['horizon']:,} steps to go" if facts["horizon"] else ""
    hidden = mdp.n_states - len(rows)
    notes = [f"{hidden:,} more states: see --rows or --json."] if hidden else []
    at_start = f"{facts['start_value']:.8g}" if mdp.has_start else "no start is given"
    notes.append(
        f"\n{next(iter(columns)).capitalize()} at the start: {at_start} "
        f"(error at most {facts['error_bound']:.2g}; iterations: {facts['iterations']:,})"
    )
    return render(TextTable(["state", "action", *columns], rows, title, notes, labels=2))
