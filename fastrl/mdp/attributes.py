"""What an MDP holds, and the read-only forms that are derived from it."""

import math
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self, TypeVar

import numpy as np

from fastrl import checks
from fastrl.mdp import stages
from fastrl.mdp.arguments import checked_tags, frozen
from fastrl.mdp.dynamics import Dynamics, digest
from fastrl.mdp.layout import Layout
from fastrl.mdp.stages import StagedDynamics
from fastrl_kernels.outcomes import Outcomes

T = TypeVar("T")


class Attributes:
    """The immutable content of an `MDP`, which adds the ways to build, convert and print one."""

    n_states: int
    """S, the number of states."""
    n_actions: int
    """A, the number of actions."""
    state_names: tuple[Any, ...] | None
    """Each state's name, or None."""
    action_names: tuple[Any, ...] | None
    """Each action's name, or None."""
    gamma: float
    """The discount."""
    terminal: np.ndarray
    """The mask (S,) of the states in which an episode ends."""
    bernoulli: bool
    """Whether rewards are 0/1 draws."""
    noise: np.ndarray | None
    """The standard deviations (S, A) of the noise on rewards, or None."""
    is_dense: bool
    """Whether it is held as dense arrays."""
    label: str
    """What results call this MDP."""
    layout: Layout | None
    """Where the states lie on a grid, or None."""
    given_dynamics: Dynamics  # For fastrl's own files; not a stable interface.
    dynamics: Dynamics  # The same for its planners, with terminal values added to the rewards.
    _start: np.ndarray  # (S,) probabilities, or all 0 if there is no start
    _terminal_values: np.ndarray | None
    _tags: dict[str, Any]
    _derived: dict[Any, Any]
    _lock: Any

    def __getstate__(self) -> tuple[Any, ...]:
        content = self.given_dynamics, self.gamma, self._start, self._terminal_values, self.noise
        return *content, self.label, self._tags, self.layout

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Check and set the attributes. The dynamics and the start are checked already."""
        dynamics, gamma, start, terminal_values, noise, label, tags, layout = state
        space, terminal = dynamics.space, dynamics.terminal
        if not isinstance(label, str | None):
            raise TypeError(f"label must be text, not {label!r}.")
        if not isinstance(layout, Layout | None):
            raise TypeError(f"layout must be a fastrl.mdp.Layout, not {layout!r}.")
        if layout and (len(layout.cells), len(layout.moves)) != space.shape:
            raise ValueError("layout must have a cell for each state and a move for each action.")
        gamma = checks.number("gamma", gamma, 0, 1) + 0.0
        values = space.terminal_values(terminal_values, terminal)
        self.__dict__.update(
            zip(space._fields, space, strict=True),
            gamma=gamma,
            _start=frozen(start),
            terminal=terminal,
            bernoulli=dynamics.bernoulli,
            noise=space.noise(noise, dynamics.usable),
            is_dense=dynamics.given_dense is not None,
            label=label or "mdp",
            layout=layout,
            given_dynamics=dynamics,
            dynamics=dynamics if values is None else dynamics.with_entry_rewards(gamma * values),
            _terminal_values=values,
            _tags=checked_tags(tags),
            _derived={},
            _lock=threading.RLock(),
        )

    @classmethod
    def _from_state(cls, *state: Any) -> Self:
        mdp = cls.__new__(cls)
        mdp.__setstate__(state)
        return mdp

    def derived(self, function: Callable[[Self], T]) -> T:
        """Return `function(self)`, computed once however many threads ask. It is not pickled."""
        if function not in self._derived:
            with self._lock:
                if function not in self._derived:
                    self._derived[function] = function(self)
        return self._derived[function]

    @property
    def tags(self) -> Mapping[str, Any]:
        """Values by name, each of which becomes a column `env_<name>` in results."""
        return MappingProxyType(self._tags)

    @cached_property
    def has_start(self) -> bool:
        """False if no start was given and the first state is terminal."""
        return bool(self._start.any())

    @property
    def start(self) -> np.ndarray:
        """The start distribution (S,). Without one, reading it is an error that asks for it."""
        self.require_start()
        return self._start

    def require_start(self) -> None:
        """Raise a ValueError unless the MDP has a start."""
        if not self.has_start:
            raise ValueError(
                f"{self.label!r} has no start, because the default one is terminal. Give start "
                "when you build or load it, or use mdp.replace(start=...)."
            )

    @property
    def n_stages(self) -> int | None:
        """H for an MDP with stages, else None."""
        staged = self.given_dynamics
        return len(staged.stages) if isinstance(staged, StagedDynamics) else None

    @property
    def stages(self) -> tuple[Self, ...]:
        """Each stage as an MDP without stages. An MDP that has none is its own only stage."""
        return self._stages if self.n_stages else (self,)

    @cached_property
    def _stages(self) -> tuple[Self, ...]:
        staged, *shared = self.__getstate__()
        return tuple(self._from_state(dynamics, *shared) for dynamics in staged.stages)

    @property
    def transitions(self) -> np.ndarray:
        """(S, A, S). Forbidden pairs and terminal states stay put. `done` flags do not show."""
        return self.dynamics.transitions

    @property
    def rewards(self) -> np.ndarray:
        """The expected rewards (S, A): -inf for forbidden pairs and 0 in terminal states."""
        return self.given_dynamics.rewards

    @cached_property
    def terminal_values(self) -> np.ndarray:
        """What each terminal state is worth (S,), with 0 for the other states."""
        values = self._terminal_values
        return frozen(np.zeros(self.n_states)) if values is None else values

    @property
    def allowed(self) -> np.ndarray:
        """The mask (S, A) of the pairs that are not forbidden. Terminal rows are all true."""
        return self.dynamics.allowed

    @property
    def episodic(self) -> bool:
        """Whether some outcome ends an episode."""
        return self.dynamics.episodic

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and greatest reward of an outcome, counting 0 if episodes end."""
        return self.dynamics.reward_range

    @property
    def value_range(self) -> tuple[float, float]:
        """V_MIN = min(R_MIN, R_MIN / (1 - gamma)), and V_MAX likewise (correction E3)."""
        low, high = self.reward_range
        if self.gamma == 1:
            return -math.inf if low < 0 else low, math.inf if high > 0 else high
        return min(low, low / (1 - self.gamma)), max(high, high / (1 - self.gamma))

    @cached_property
    def outcomes(self) -> Outcomes:
        """Each pair's outcomes in compressed rows: the form that kernels read."""
        start = self._start
        if not self.has_start:  # Kernels need one. What depends on it calls `require_start`.
            start = np.eye(1, self.n_states, int(self.terminal.argmin()))[0]
        dynamics, states = self.dynamics, start.nonzero()[0]
        starts = frozen(states.astype(np.uint32)), frozen(start[states])
        return Outcomes(*dynamics.sampled_table, dynamics.mean_reward, dynamics.usable, *starts)

    @cached_property
    def stacked_outcomes(self) -> Outcomes:
        """All stages' `outcomes`, with rows (h S + s) A + a. Next states are from 0 to S - 1."""
        dynamics = self.dynamics
        if not isinstance(dynamics, StagedDynamics):
            return self.outcomes
        table = stages.stacked([stage.sampled_table for stage in dynamics.stages])
        usable = frozen(np.tile(dynamics.usable, (len(dynamics.stages), 1)))
        return Outcomes(*table, dynamics.mean_reward, usable, *self.stages[0].outcomes[-2:])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that affects a solution or a run: not the label, tags, names or layout."""
        arrays = [array for array in (self._start, self._terminal_values) if array is not None]
        plain = digest(f"{self.given_dynamics.digest} {self.gamma.hex()}", arrays)
        return plain if self.noise is None else digest(f"{plain} noise", [self.noise])

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"An MDP is immutable: {name} cannot be set. See mdp.replace().")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"An MDP is immutable: {name} cannot be deleted.")
