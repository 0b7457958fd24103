"""The contract that every agent keeps, as checks that users can run on their own."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrl import envs
from fastrl.agents.base import Agent
from fastrl.mdp import MDP
from fastrl.planning import evaluate, solve
from fastrl.simulation.engine import new_output
from fastrl.simulation.forking import chances_of
from fastrl.simulation.layout import StateLayout, type_text
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl.simulation.tracing import trace
from fastrl_kernels.compiler.jit import entry, records
from fastrl_kernels.engine import replay

_EPSILON = 0.1
_HORIZON = 5  # For an agent that needs one.
_WATCHED_STEPS = 120
_LEARNING_STEPS = 20_000
_CUT_SAMPLES, _LEARNING_SAMPLES = 50_000, 10**6  # From a generative model.


class ContractError(AssertionError):
    """An agent does not keep the contract."""


def check_agent(
    agent: Agent | type[Agent],
    *,
    horizon: int | None = None,
    criterion: str | None = None,
    learns: bool = True,
) -> None:
    """Run an agent, or a class with its defaults, on small tasks, and raise if it breaks a rule.

    - A run depends on its seed alone, not on its batch, its checkpoints or its budget.
    - It takes only allowed actions, and those that its stated policy can take.
    - It reports each change of policy, so that its mistakes equal a count made from scratch.
    - If it says that it has settled, its policy never changes again.
    - Its `absorb` does what so many calls of `observe` do, and they leave `stopped` as it was.
    - With a generative model: it learns the same however `receive` is given a request's samples.
    - Unless `learns` is false: it ends up better than acting at random.

    The tasks have forbidden actions, terminal states, and negative and random rewards. `horizon`
    and `criterion` are as for `run`. Without them, an agent that names its `criteria` is checked
    under the first.
    """
    agent = agent() if isinstance(agent, type) else agent
    if not (horizon or criterion) and agent.criteria:
        criterion = agent.criteria[0]
    if criterion == "finite_horizon" and horizon is None:
        horizon = _HORIZON
    for mdp in _tasks(agent.one_state):
        case = _Case(mdp, agent, horizon, criterion)
        _check_seeds(case)
        if agent.generative:
            _check_batches(case)
        if agent.states_policy:
            _check_policy(case)
        _check_settling(case)
        _check_absorbing(case)
        if learns:
            _check_learning(case)


@dataclass
class _Case:
    mdp: MDP
    agent: Agent
    horizon: int | None
    criterion: str | None

    def cell(self, steps: int, **settings: Any) -> Simulation:
        settings = {"horizon": self.horizon, "criterion": self.criterion, "leap": False} | settings
        epsilon = _EPSILON if self.agent.states_policy else None
        checked = Settings.checked(steps=steps, epsilon=epsilon, **settings)
        return Simulation(self.mdp, self.agent, checked)

    def require(self, holds: Any, fault: str) -> None:
        if not holds:
            raise ContractError(f"On {self.mdp.label}, {self.agent.label} {fault}.")


def _tasks(one_state: bool) -> Iterator[MDP]:
    yield envs.bandit([0.2, 0.8, 0.4], label="a three-armed bandit")
    yield MDP([[[1], [1], [1]]], [[-np.inf, -3, -1]], 0.0, label="a bandit with costs")
    if one_state:
        return
    yield envs.garnet(5, 3, 2, seed=1, gamma=0.8, label="a continuing task")
    grid = envs.gridworld(3, gamma=0.9)
    allowed = np.ones((9, 4), bool)
    allowed[:3, 0] = allowed[::3, 2] = False
    yield grid.replace(allowed=allowed, label="a grid with forbidden actions")


def _check_seeds(case: _Case) -> None:
    cell, allowed = case.cell(500, keep=("policy", "visits")), case.mdp.allowed
    batch = cell.run(range(7)).runs
    fault = "gives a seed other results alone than in a batch: draw only from `rng`"
    case.require(cell.run([5]).runs.equals(batch.slice(5, 1)), fault)
    other = case.cell(500, checkpoints=3, keep=("policy", "visits")).run(range(7)).runs
    fault = "depends on the checkpoints, or on something random in its set-up"
    case.require(all(other[x].equals(batch[x]) for x in ("reward", "policy", "visits")), fault)
    visits = batch["visits"].flatten().to_numpy().reshape(7, *allowed.shape)
    case.require(not visits[:, ~allowed].any(), "takes a forbidden action")


def _check_batches(case: _Case) -> None:
    """Checkpoints cut the same samples into other counts, and read the agent between them."""
    kept = "q" if case.cell(1).new_kernel().has_q_value else "policy"
    whole, cut = (
        case.cell(_CUT_SAMPLES, leap=True, keep=kept, **given).run(range(2)).runs[kept].flatten()
        for given in ({"checkpoints": 0}, {"checkpoints": _CUT_SAMPLES // 7, "record": "loss"})
    )
    fault = (
        "learns something else when a checkpoint cuts a request: `receive` must weigh a sample by "
        "its count and ignore their order, and `greedy` and `q_value` must change nothing"
    )
    case.require(np.allclose(whole, cut, rtol=1e-6, equal_nan=True), fault)


def _check_policy(case: _Case) -> None:
    """Stop a run before each step, read its whole policy, and judge that by `evaluate`."""
    mdp, cell = case.mdp, case.cell(_WATCHED_STEPS, checkpoints=0)
    by_episode = cell.settings.criterion == "finite_horizon"
    judged: dict[str, Any] = {"criterion": cell.settings.criterion}
    judged["horizon"] = case.horizon if by_episode else None
    solution = solve(mdp, **judged)
    best = solution.gain if case.criterion == "average" else solution.v
    given: dict[str, Any] = judged | {"horizon": case.horizon, "epsilon": _EPSILON}
    taken = trace(mdp, case.agent, seed=3, steps=_WATCHED_STEPS, **given).to_pylist()
    surely = possibly = h = 0
    for step, row in enumerate(taken):
        s, a, out = row["state"], row["action"], new_output([3], cell.n_stages * mdp.n_states)
        out, lane, _ = cell.engine(steps=step, export_policy=True).run(out)
        fault = f"changes its policy without saying so, by step {step}: see what `observe` returns"
        case.require(surely <= out.mistakes[0, 0] <= possibly, fault)
        chances = chances_of(mdp, lane.policy).reshape(-1, *mdp.allowed.shape)
        usable = chances[:, ~mdp.terminal]
        sound = (usable >= 0).all() and np.allclose(usable.sum(axis=-1), 1)
        case.require(sound, f"states a policy that is no distribution at step {step}")
        case.require(not chances[:, ~mdp.allowed].any(), "states a forbidden action")
        fault = f"leaves the policy that it states at step {step}"
        case.require(chances[h % len(chances), s, a] > 0, fault)
        if h == 0 or not by_episode:
            values = evaluate(mdp, chances if len(chances) > 1 else chances[0], **judged)
            gap = (best - values).ravel()[s]
            surely, possibly = surely + (gap > _EPSILON + 1e-7), possibly + (gap > _EPSILON - 1e-7)
        h = 0 if row["done"] or h + 1 == case.horizon else h + 1


def _check_settling(case: _Case) -> None:
    if not case.cell(1).settles:
        return
    for run in case.cell(10**6, until="settled", keep="policy").run(range(3)).runs.to_pylist():
        if run["status"] == "settled":
            later = case.cell(2 * run["steps"] + 5000, keep="policy").run([run["seed"]]).runs
            same = later["settled"][0].as_py() and later["policy"][0].as_py() == run["policy"]
            case.require(same, "changes its policy after it has settled: see `room`")


def _check_absorbing(case: _Case) -> None:
    """Give two copies the same samples. One absorbs all that fit, and the other observes some."""
    cell, rng = case.cell(1), np.random.default_rng(0)
    copies = cell.new_kernel(), cell.new_kernel()
    if not copies[0].has_absorb:
        return
    script = _script(cell, copies[0], rng)
    kernel = entry(replay.replay, key=type_text(StateLayout(copies[:1]).type_key))
    logs, state = np.zeros((2, len(script), 4)), rng.integers(2**63, size=4, dtype=np.uint64)
    with np.errstate(all="ignore"):  # With the jit off, the generator's sums wrap.
        for agent, observed, log in zip(copies, (0, 64), logs, strict=True):
            kernel(agent, script, observed, state.copy(), log)
    fault = "changes its answer to `stopped` on samples that fit in a pair's `room`"
    case.require(not logs[..., replay.STOP_CHANGED].any(), fault)
    fault = "shares a pair's samples between stages, so it must give them all the same `room`"
    case.require(not logs[..., replay.OTHER_ROOM_CHANGED].any(), fault)
    same = np.allclose(logs[0], logs[1], rtol=1e-6, equal_nan=True)
    case.require(same, "learns something else from `absorb` than from as many calls of `observe`")


def _script(cell: Simulation, agent: Any, rng: np.random.Generator) -> np.ndarray:
    """Random samples of the task, each with a count."""
    mdp, outcomes, horizon = cell.mdp, cell.mdp.outcomes, cell.settings.horizon
    lines = records(n := 2000, replay.LINE)
    chosen = rng.integers(outcomes.reward.size, size=n)
    pairs = np.searchsorted(outcomes.first, chosen, "right") - 1
    lines["state"], lines["action"] = np.divmod(pairs, mdp.n_actions)
    for name in "reward", "next_state", "done":
        lines[name] = getattr(outcomes, name)[chosen]
    lines["count"] = 2 ** (40 * rng.random(n) ** 3)  # Mostly few, and some beyond any room.
    lines["start"] = rng.choice(outcomes.start_state, n)
    restarts = lines["done"] & agent.has_begin_episode & (cell.settings.criterion == "average")
    lines["absorbed_state"] = np.where(restarts, lines["start"], lines["next_state"])
    stage = rng.integers(horizon or 1, size=n)
    lines["stage"] = stage * (cell.settings.criterion == "finite_horizon")
    lines["cut"] = stage + 1 == horizon
    lines["other_row"] = lines["state"] + mdp.n_states * rng.integers(cell.n_stages, size=n)
    return lines


def _check_learning(case: _Case) -> None:
    steps = _LEARNING_SAMPLES if case.agent.generative else _LEARNING_STEPS
    cell = case.cell(steps, leap=case.agent.generative)
    runs = cell.run(range(8)).runs.to_pydict()
    at_random = runs["optimal_value"][0] - runs["uniform_value"][0]
    fault = f"has not halved the loss of acting at random in {steps:,} steps"
    if at_random > 1e-9:  # On the grid, all policies have the same gain.
        case.require(math.fsum(runs["loss"]) / 8 < 0.5 * at_random, fault)
