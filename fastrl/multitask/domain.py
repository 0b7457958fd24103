"""A probability distribution over tasks (Mann 2012, Section 7.1)."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.mdp import MDP
from fastrl.mdp.arguments import TOLERANCE, frozen, numeric, shaped
from fastrl.planning import solve
from fastrl.transfer.arguments import ROUNDING, checked_mdp, generator, solved


class Domain:
    """Tasks with the same states, actions and discount, and the probability of each.

    Their transitions, rewards, starts and terminal states may differ.

    Args:
        tasks: MDPs.
        probabilities: One for each task. By default they are equal.

    Attributes:
        usable: The mask (S, A) of the pairs that can be taken in some task.

    >>> fr.multitask.Domain([fr.envs.bandit([1, 0]), fr.envs.bandit([0, 1])], [0.7, 0.3])
    Domain('domain', tasks=2, n_states=1, n_actions=2)
    """

    def __init__(
        self, tasks: Iterable[MDP], probabilities: ArrayLike | None = None, *, label: str = "domain"
    ) -> None:
        if not isinstance(tasks, Iterable):
            raise TypeError(f"tasks must be a list of MDPs, not {type(tasks).__name__}.")
        self.tasks = tuple(checked_mdp(f"Task {i}", task) for i, task in enumerate(tasks))
        if not self.tasks:
            raise ValueError("A domain needs at least one task.")
        self.usable = frozen(usable_pairs(self.tasks, [f"Task {i}" for i in range(len(self))]))
        self.n_states, self.n_actions = self.usable.shape
        self.probabilities = frozen(_probabilities(probabilities, len(self.tasks)))
        self.label = str(label)
        self._solved: dict[int, np.ndarray] = {}

    def sample(self, seed: int) -> MDP:
        """Return a new task, independent of those that a learner draws with the same seed.

        `fr.per_seed(domain.sample)` gives each run its own.

        >>> fr.multitask.bandit_domain(1).sample(seed=0).n_actions
        4
        """
        return self.tasks[generator(seed, "task").choice(len(self), p=self.probabilities)]

    def likeliest(self, omega: float) -> np.ndarray:
        """Return the indices of the fewest tasks with probability 1 - omega (Equation 7.4).

        Likelier tasks come first, and of equally likely ones the earlier (correction E20).

        >>> fr.multitask.bandit_domain(6).likeliest(omega=0.05)
        array([0, 1, 2, 3])
        """
        needed = 1 - checks.number("omega", omega, 0, 1, below=True) - 1e-12
        order = np.argsort(-self.probabilities, kind="stable")
        return order[: np.searchsorted(self.probabilities[order].cumsum(), needed) + 1]

    def optimal_q(self, indices: Iterable[int] | None = None) -> np.ndarray:
        """Return Q* (tasks, S, A) of these tasks, or of all. Each is solved only once.

        >>> fr.multitask.bandit_domain(1).optimal_q([0])
        array([[[0.9, 0.1, 0.1, 0.1]]])
        """
        every = np.arange(len(self))
        wanted = (every if indices is None else every[list(indices)]).tolist()
        if missing := sorted(set(wanted) - self._solved.keys()):
            values = _exact([self.tasks[i] for i in missing])
            self._solved.update(zip(missing, values, strict=True))
        return np.array([self._solved[i] for i in wanted])

    def __len__(self) -> int:
        return len(self.tasks)

    def __repr__(self) -> str:
        sizes = f"tasks={len(self)}, n_states={self.n_states}, n_actions={self.n_actions}"
        return f"Domain({self.label!r}, {sizes})"


def _exact(tasks: list[MDP]) -> np.ndarray:
    """Q*, in which actions that the solver cannot tell from the best are equal to it."""
    scales = np.abs([task.reward_range for task in tasks]).max(axis=1)
    solutions = solve(tasks, tol=ROUNDING / 10 * scales[scales > 0].min(initial=1.0))
    q = np.array([solution.q for solution in solutions])
    errors = np.array([solution.error_bound for solution in solutions]).reshape(-1, 1, 1)
    v = q.max(axis=2, keepdims=True)
    smallest = abs(q).min(axis=(1, 2), keepdims=True, initial=np.inf, where=q != 0)
    q = np.where(q >= v - 2 * errors, v, q)
    for i in np.flatnonzero(errors > ROUNDING * smallest):  # Large values set the solver's error.
        q[i] = solved("task", tasks[i]).q + tasks[i].terminal_values[:, None]
    return q


def usable_pairs(tasks: Sequence[MDP], names: Sequence[str]) -> np.ndarray:
    """The pairs that some task can take, once it is checked that the tasks agree on them."""
    for name in "n_states", "n_actions", "gamma":
        values = [getattr(task, name) for task in tasks]
        for i in np.flatnonzero(np.not_equal(values, values[0])).tolist():
            first = names[0].lower()
            raise ValueError(f"{names[i]} has {name} {values[i]}, but {first} has {values[0]}.")
    allowed = np.array([task.allowed for task in tasks])
    usable = (allowed & ~np.array([task.terminal for task in tasks])[..., None]).any(axis=0)
    for i, s, a in np.argwhere(usable & ~allowed):
        raise ValueError(f"{names[i]} forbids action {a} in state {s}, and another allows it.")
    return usable


def _probabilities(given: Any, size: int) -> np.ndarray:
    if given is None:
        return np.full(size, 1 / size)
    weights = shaped("probabilities", numeric("probabilities", given), (size,)).astype(float)
    for i in np.flatnonzero(~(weights >= 0)):
        raise ValueError(f"probabilities[{i}] is {weights[i]}.")
    if not abs(weights.sum() - 1) <= TOLERANCE:
        raise ValueError(f"probabilities sum to {weights.sum():.10g}, not 1.")
    return weights / weights.sum()
