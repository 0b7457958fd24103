"""Dynamics that change from one stage of an episode to the next."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from fastrl.mdp import columns, limits, matrices
from fastrl.mdp.arguments import frozen, numeric, require
from fastrl.mdp.dynamics import Dynamics, OutcomeTable, digest, offsets
from fastrl.mdp.space import Space
from fastrl.mdp.validation import BuildOptions, PairError


class StagedDynamics(Dynamics):
    """One `Dynamics` for each stage, with the same usable pairs.

    It has no one table or array of transitions, so code that ignores stages gets an error.
    """

    def __init__(self, stages: Sequence[Dynamics]) -> None:
        first = stages[0]
        for h, stage in enumerate(stages):
            if (differs := stage.usable != first.usable).any():
                raise ValueError(
                    f"Only one of stages 0 and {h} forbids {first.space.pair(differs.argmax())}. "
                    "The same pairs must be allowed at every stage."
                )
        self.stages = tuple(stages)
        mean = np.concatenate([stage.mean_reward for stage in stages])  # (H S, A)
        super().__init__(
            first.space, first.terminal, first.usable, mean, first.bernoulli, None, None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return StagedDynamics, (self.stages,)

    def restricted(self, allowed: Any) -> Dynamics:
        return StagedDynamics([stage.restricted(allowed) for stage in self.stages])

    def with_entry_rewards(self, bonus: np.ndarray) -> Dynamics:
        return StagedDynamics([stage.with_entry_rewards(bonus) for stage in self.stages])

    def refuse(self) -> NoReturn:
        raise ValueError(
            f"This MDP has {len(self.stages)} stages, each with its own transitions and rewards, "
            "and this needs an MDP without stages. Solve, evaluate or run it under the "
            "finite-horizon criterion, or take one stage with mdp.stages[h]."
        )

    table = transitions = rewards = property(refuse)  # type: ignore[assignment]

    @cached_property
    def episodic(self) -> bool:
        return any(stage.episodic for stage in self.stages)

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        lows, highs = zip(*(stage.reward_range for stage in self.stages), strict=True)
        return min(lows), max(highs)

    @cached_property
    def digest(self) -> str:
        return digest(f"stages {' '.join(stage.digest for stage in self.stages)}", [])


def stacked(tables: Sequence[OutcomeTable]) -> OutcomeTable:
    """One table with the rows of each of `tables` in turn."""
    first = offsets(np.concatenate([table.counts() for table in tables]))
    rest = map(np.concatenate, zip(*(table[1:] for table in tables), strict=True))
    return OutcomeTable(*map(frozen, (first, *rest)))


def from_matrices(
    transitions: Any,
    rewards: Any,
    action_first: bool,
    names: tuple[Any, Any],
    options: BuildOptions,
) -> StagedDynamics:
    """Check the arguments of `MDP.from_stages`."""
    transitions = _by_stage("transitions", transitions, "(H, S, A, S)", 4)
    rewards = _by_stage("rewards", rewards, "(H, S, A) or (H, S, A, S)", 3)
    if len(transitions) != len(rewards):
        raise ValueError(f"transitions has {len(transitions)} stages, but rewards {len(rewards)}.")
    stages: list[Dynamics] = []
    for h, given in enumerate(zip(transitions, rewards, strict=True)):
        with _naming_stage(h):
            stages.append(stage := matrices.from_matrices(*given, action_first, names, options))
            if stage.space != stages[0].space:
                raise ValueError(f"(S, A) is {stage.space.shape}, not {stages[0].space.shape}.")
        if h == 0:
            size = (stage.table.done if stage.given_dense is None else stage.given_dense).size
            limits.check_stages(len(rewards), stage.usable.size, size)
    return StagedDynamics(stages)


def broadcast(stage: Any, *others: Any) -> tuple[np.ndarray, np.ndarray]:
    """The columns `stage` and `state`, in the shape that they have with all the `others`."""
    named = zip(("stage", *columns.Columns._fields), (stage, *others), strict=True)
    arrays = {name: numeric(name, column) for name, column in named}
    try:
        stage, state, *_ = np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"The columns differ in length: {shapes}.") from None
    return stage, state


def from_columns(
    space: Space, stage: np.ndarray, given: columns.Columns, options: BuildOptions
) -> StagedDynamics:
    """The dynamics of outcomes whose flat column `stage` numbers their stages from 0."""
    require("stage", stage, (stage >= 0) & (stage == np.floor(stage)), "hold whole numbers from 0")
    present, counts = np.unique(stage, return_counts=True)
    for h in np.flatnonzero(present != np.arange(present.size)).tolist():
        raise ValueError(f"Stage {h} has no outcomes. Number the stages from 0 without gaps.")
    limits.check_stages(present.size, space.n_states * space.n_actions, 0)
    stages = []
    for h, rows in enumerate(np.split(stage.argsort(kind="stable"), counts.cumsum()[:-1])):
        own = columns.Columns(*(column[rows] for column in given))
        try:
            with _naming_stage(h):
                stages.append(columns.from_columns(space, own, options))
        except PairError as error:
            first = np.argmax(own.state * space.n_actions + own.action == error.pair)
            error.outcome = int(rows[first if error.outcome is None else error.outcome])
            raise
    return StagedDynamics(stages)


def _by_stage(name: str, given: Any, shape: str, least_axes: int) -> Sequence[Any]:
    """The stages' arrays. Their axes are counted, since (S, A) could pass for (H, S)."""
    if isinstance(given, np.ndarray) and given.dtype == object:
        given = given.tolist()
    axes, part = 0, given
    while isinstance(part, list | tuple) and part:
        axes, part = axes + 1, part[0]
    if axes + np.ndim(part) < least_axes or len(given) == 0:
        raise ValueError(f"{name} must have shape {shape}, with an entry for each of H stages.")
    return given if axes else np.asarray(given)  # type: ignore[return-value]


@contextmanager
def _naming_stage(h: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        error.args = (f"At stage {h}: {error}",)
        raise
