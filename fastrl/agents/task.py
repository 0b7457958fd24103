"""What an agent is told about its task."""

import dataclasses
from typing import Any, Self

import numpy as np

_MOST_VALUES = 2**27  # In a table by stage: 1 GB.


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """The sizes, discount and reward range of a task, and the run's settings. Never its dynamics.

    Attributes:
        n_states, n_actions, gamma: S, A and the discount.
        reward_range: The least and the greatest reward, without noise.
        value_range: V_MIN and V_MAX, for any number of steps. They may be infinite at gamma 1.
        allowed: The pairs that can be taken, boolean (S, A).
        terminal: Boolean (S,).
        epsilon, horizon, steps, episodes: The run's, or None where it does not set them.
        criterion: "discounted", "finite_horizon" or "average".
        has_stages: Whether transitions and rewards may differ from stage to stage.
        noise: The largest standard deviation of the Gaussian noise on rewards, or 0.
        states_per_stage: The number of states that an `unrolled` task came from, or None.
    """

    n_states: int
    n_actions: int
    gamma: float
    reward_range: tuple[float, float]
    value_range: tuple[float, float]
    allowed: np.ndarray
    terminal: np.ndarray
    epsilon: float | None
    horizon: int | None
    steps: int | None
    episodes: int | None
    criterion: str
    has_stages: bool
    noise: float
    # Upper bounds that size a sparse model, and have no effect on what an agent does: the next
    # states of each pair, (stages, S, A), and the pairs that lead to each state, (stages, S).
    _degrees: tuple[np.ndarray, np.ndarray]
    states_per_stage: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """(S, A)."""
        return self.n_states, self.n_actions

    @property
    def reward_scale(self) -> float:
        """A positive unit of reward: the width of the range or, if that is 0, the reward or 1."""
        low, high = self.reward_range
        return high - low or abs(high) or 1.0

    @property
    def reward_width(self) -> float:
        """`reward_scale` with the noise: a range this wide has the rewards' sub-Gaussian scale."""
        return float(np.hypot(self.reward_scale, 2 * self.noise))

    def value_bounds(self, steps: Any) -> tuple[Any, Any]:
        """V_MIN and V_MAX with at most so many steps to go: a number, or an array of them."""
        n = np.asarray(steps, float)
        if self.gamma < 1:
            n = (1 - self.gamma**n) / (1 - self.gamma)
        (low, high), first = self.reward_range, np.minimum(n, 1)  # An episode may end at once.
        return np.minimum(low * first, low * n), np.maximum(high * first, high * n)

    def table_stages(self) -> int:
        """H, for a table by stage. It refuses a run without a horizon, and a table too large."""
        if self.horizon is None:
            raise ValueError("A table by stage needs a run with a horizon.")
        most = _MOST_VALUES // ((self.states_per_stage or self.n_states) * self.n_actions)
        if self.horizon > most:
            raise ValueError(
                f"A horizon of {self.horizon:,} is too long for a table by stage on this MDP, "
                f"whose limit is {most:,}. Use a shorter one, or "
                'criterion="discounted" to keep it as a time limit.'
            )
        return self.horizon

    def unrolled(self) -> Self:
        """The task of a finite horizon H over the states h S + s. The last S are terminal."""
        n, (n_states, n_actions) = self.table_stages(), self.shape
        out, into = (np.broadcast_to(x, (n, *x.shape[1:])) for x in self._degrees)
        out = np.concatenate([out.reshape(-1, n_actions), np.zeros(self.shape, out.dtype)])
        into = np.concatenate([np.zeros(n_states, into.dtype), into.ravel()])
        allowed = np.concatenate([np.tile(self.allowed, (n, 1)), np.ones(self.shape, bool)])
        terminal = np.concatenate([np.tile(self.terminal, n), np.ones(n_states, bool)])
        allowed.flags.writeable = terminal.flags.writeable = False
        low, high = map(float, self.value_bounds(n))
        return dataclasses.replace(
            self,
            n_states=(n + 1) * n_states,
            value_range=(low, high),
            allowed=allowed,
            terminal=terminal,
            _degrees=(out[None], into[None]),
            states_per_stage=n_states,
        )

    @property
    def _out_degrees(self) -> np.ndarray:
        """A bound (S, A) on each pair's next states, over all stages."""
        out = self._degrees[0]
        return out[0] if len(out) == 1 else out.sum(axis=0).clip(max=self.n_states)

    @property
    def _in_degrees(self) -> np.ndarray:
        """A bound (S,) on the pairs that lead to each state, over all stages."""
        into = self._degrees[1]
        return into[0] if len(into) == 1 else into.sum(axis=0).clip(max=self.allowed.size)
