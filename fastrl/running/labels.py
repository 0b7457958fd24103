"""Labels that tell a call's cells apart."""

import inspect
import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any

from fastrl.agents.base import Agent
from fastrl.envs import ENVIRONMENTS
from fastrl.mdp import MDP
from fastrl.mdp.arguments import describe, scalars
from fastrl.results.labels import distinct
from fastrl.simulation.settings import Settings


def env_labels(
    envs: Sequence[Any], made: Sequence[set[str]], settings: Sequence[Sequence[Settings]]
) -> list[list[str]]:
    """Each environment's label at each horizon and epsilon, which are part of the task.

    `made` holds the labels of the MDPs that each stands for.
    """
    own = [env.label or _common(x) or "per_seed" for env, x in zip(envs, made, strict=True)]
    labels = distinct(own, [_env_traits(env) for env in envs])
    axes = [{"horizon": x.horizon, "epsilon": x.epsilon} for row in settings for x in row]
    flat = iter(distinct([label for label in labels for _ in settings[0]], axes))
    return [list(itertools.islice(flat, len(row))) for row in settings]


def agent_labels(agents: Sequence[Any], made: Sequence[Sequence[set[str]]]) -> list[list[str]]:
    """Each agent's label on each environment: the same on all, where that can be.

    `made[e][a]` holds the labels of the agents that agent a stands for on environment e.
    """
    shared = [
        _with_grid_values(agent) or _common(set().union(*column))
        for agent, *column in zip(agents, *made, strict=True)
    ]
    traits = [{**agent.tags, **scalars(getattr(agent, "parameters", {}))} for agent in agents]
    return [
        distinct([x or _common(y) or "per_seed" for x, y in zip(shared, row, strict=True)], traits)
        for row in made
    ]


def _with_grid_values(agent: Any) -> str | None:
    """The agent's label, with the parameters that a grid set even where they are the defaults."""
    if not isinstance(agent, Agent) or vars(agent)["_labelled"]:
        return agent.label
    varied = {k: f"{k}={x}" for k, x in agent.parameters.items() if k in agent.tags}
    shown = varied | agent._given()
    listed = ",".join(shown[name] for name in agent.parameters if name in shown)
    return f"{agent.name}:{listed}".removesuffix(":")


def showing(mdp: MDP, varied: Collection[str]) -> MDP:
    """The MDP, whose label if built in shows the `varied` parameters even at their defaults."""
    name = mdp.label.partition("(")[0]
    if name not in ENVIRONMENTS:
        return mdp
    shown = {
        key: x for key, x in mdp.tags.items() if re.search(rf"[( ]{re.escape(key)}=", mdp.label)
    }
    if mdp.label != describe(name, shown):  # The user chose it.
        return mdp
    own = inspect.signature(ENVIRONMENTS[name]).parameters.keys() - {"gamma"}
    wanted = shown.keys() | own & set(varied)
    return mdp.replace(label=describe(name, {k: x for k, x in mdp.tags.items() if k in wanted}))


def _env_traits(env: Any) -> dict[str, Any]:
    sizes = ("gamma", "n_states", "n_actions") if isinstance(env, MDP) else ()
    return {**env.tags, **{name: getattr(env, name) for name in sizes}}


def _common(labels: set[str]) -> str | None:
    """The one label of a function's products, or their one name: r_max:m=5 is named r_max."""
    if len(labels) > 1:
        labels = {re.sub(r"(\s*\(|:\w+=).*", "", label) for label in labels}
    return next(iter(labels)) if len(labels) == 1 else None
