"""A table of action values that knows each state's maximum."""

from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.intrinsics import index, pick, rarely
from fastrl_kernels.compiler.jit import inline_kernel, records, shared
from fastrl_kernels.components.ties import TieBreaker
from fastrl_kernels.components.tournament import descend, new_tournament, rebuild, root, update_path
from fastrl_kernels.hooks import HERE, MIXED, QUIET, not_inlined
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.rng import below

RANDOM_POLICY_HOOKS = ("act", "action", "chances", "greedy", "q_value")
_MOST_SCANNED = 24  # With more actions, a tournament tree finds a row's maximum.
# `runner_up` bounds the values other than that of `action`. Actions tie exactly if it reaches
# `value`, and `ties` then counts them.
_MAXIMUM = np.dtype(
    [("value", "f8"), ("runner_up", "f8"), ("action", "u4"), ("ties", "u4")], align=True
)


class QTable(TieBreaker):
    """Action values, with a greedy policy.

    A write costs O(1) while the state's best action stays clearly best, and otherwise O(log A).

    Args:
        values: The first values, (S, A), with -inf on pairs that must not be taken.
        allowed: The pairs that may be written, if not just those with a finite value.
        ties: "keep" draws one of a state's best actions, and keeps it until one of its values is
            written. "redraw" draws at every step. "first" takes the lowest.
    """

    def __init__(self, values: Any, allowed: Any = None, *, ties: str = "keep") -> None:
        super().__init__(ties)
        self.hooks = RANDOM_POLICY_HOOKS if self.redraws else ("action", "q_value")
        self.q = q = np.array(values, np.float64, order="C")
        self.allowed = shared(q > -np.inf if allowed is None else allowed, bool)
        self.maxima = records(len(q), _MAXIMUM)
        self.maxima["value"] = self.maxima["runner_up"] = top = q.max(axis=1)
        self.maxima["ties"] = (q == top[:, None]).sum(axis=1)
        self.tree: Any = new_tournament(q) if q.shape[1] > _MOST_SCANNED else None
        if q.ndim != 2 or self.allowed.shape != q.shape or not (top < np.inf).all():
            raise ValueError("A table takes values of shape (S, A), none of them NaN or +inf.")

    @not_inlined
    def reset(self, rng: Random) -> None:
        """Break the first ties. It is called for you as each run begins."""
        width = self.q.shape[1]
        for s in range(self.maxima.size):
            if self.maxima[s].value == -np.inf:
                continue
            if width > 1 and self.maxima[s].ties == width:
                self.maxima[s].action = self._rank(width, rng)
            else:
                self.refresh(s, rng)

    def get(self, s: int, a: int) -> float:
        """Q(s, a)."""
        return self.q[index(s), index(a)]

    q_value = get

    def value(self, s: int) -> float:
        """The maximum of Q(s, .)."""
        return self.maxima[index(s)].value

    def best(self, s: int) -> int:
        """A best action: the one that was drawn when a value of `s` was last written."""
        return index(self.maxima[index(s)].action)

    greedy = best

    def draw_best(self, s: int, rng: Random) -> int:
        """A best action, drawn afresh if several tie."""
        return self._draw_tied(s, rng) if rarely(self.is_tied(s)) else self.best(s)

    def is_tied(self, s: int) -> bool:
        """Whether several actions are best."""
        maximum = self.maxima[index(s)]
        return maximum.value <= maximum.runner_up

    def act(self, s: int, rng: Random) -> int:
        """An action of the table's policy."""
        return self.draw_best(s, rng) if self.redraws else self.best(s)

    def action(self, s: int) -> int:
        """MIXED, or the one action that `act` can give."""
        return MIXED if self.redraws and self.is_tied(s) else self.best(s)

    def chances(self, s: int, out: np.ndarray) -> None:
        """Write the probability that `act` gives each action."""
        for a in range(self.q.shape[1]):
            out[a] = self.greedy_chance(s, a)

    def candidates(self, s: int) -> tuple[Any, Any]:
        """The start and stop of a range that holds each action with a `greedy_chance`."""
        if self.redraws and self.is_tied(s):
            return 0, self.q.shape[1]
        return np.int64(self.best(s)), np.int64(self.best(s)) + 1

    def greedy_chance(self, s: int, a: int) -> float:
        """The probability of an action under the greedy policy, with its rule for ties."""
        if self.redraws and self.is_tied(s):
            return (self.get(s, a) == self.value(s)) / self.maxima[index(s)].ties
        return 1.0 * (a == self.best(s))

    def write(self, s: int, a: int, x: float, rng: Random) -> int:
        """Set Q(s, a). The news is HERE if the table's policy in `s` may have changed."""
        if self.checked and not (abs(x) < np.inf and self.allowed[index(s), index(a)]):
            raise ValueError("A table takes finite values, for allowed pairs only.")
        return self._set(index(s), index(a), np.float64(x), rng)

    _write_greedy = write

    def remove(self, s: int, a: int, rng: Random) -> int:
        """Set Q(s, a) to -inf, so that the action is not taken. It gives news as `write` does."""
        return self._set(index(s), index(a), -np.inf, rng)

    @not_inlined
    def refresh(self, s: int, rng: Random) -> int:
        """Find the maximum again, after values of `s` were assigned straight to the array `q`.

        The news is HERE if the best action, or the set of those that tie, may have changed.
        """
        was_tied = self.is_tied(s)
        if self.tree is not None:
            rebuild(self.q, self.tree, index(s))
        news = self._find_maximum(index(s), rng)
        return HERE if was_tied or self.is_tied(s) else news

    _refresh_greedy = refresh

    def _set(self, s: int, a: int, x: float, rng: Random) -> int:
        q, maximum = self.q, self.maxima[s]
        old, q[s, a] = q[s, a], x
        was_mixed = self.redraws and self.is_tied(s)
        if rarely(was_mixed) and x == old:
            return QUIET
        is_best = a == maximum.action
        top = pick(is_best, x, maximum.value)
        runner_up = max(maximum.runner_up, pick(is_best, -np.inf, x))
        maximum.value, maximum.runner_up = top, runner_up
        if self.tree is not None and not is_best:
            update_path(q, self.tree, s, a, True)
        if top > runner_up:
            return HERE if was_mixed else QUIET
        if x == old and maximum.ties == q.shape[1]:  # All values are equal, and need no scan.
            maximum.action = self._rank(maximum.ties, rng)
            return HERE
        news = self._find_maximum(s, rng)
        return HERE if was_mixed | (self.redraws and self.is_tied(s)) else news

    def _rank(self, ties: Any, rng: Random) -> Any:
        """Which of so many tied actions to take, counted from the lowest."""
        return np.int64(0) if self.takes_first else np.int64(below(rng.state, ties))

    def _find_maximum(self, s: int, rng: Random) -> int:
        """Find it, and choose one of the actions that reach it."""
        q, maximum = self.q, self.maxima[s]
        if self.tree is not None:
            top, ties = root(q, self.tree, s, maximum.action)
            runner_up, a = descend(q, self.tree, s, self._rank(ties, rng) if ties > 1 else 0)
        else:
            top, runner_up, a, ties, b = q[s, 0], -np.inf, uint32(0), 1, uint32(1)
            while b < q.shape[1]:
                x = q[s, b]
                ties = pick(x > top, 1, ties + (x == top))
                a = pick(x > top, b, a)
                runner_up = max(runner_up, min(top, x))
                top = max(top, x)
                b = uint32(b + 1)
            if ties > 1:
                a = _nth_equal(q, s, top, self._rank(ties, rng))
        changed = a != maximum.action
        maximum.value, maximum.runner_up, maximum.action, maximum.ties = top, runner_up, a, ties
        return HERE if changed else QUIET

    @not_inlined
    def _draw_tied(self, s: int, rng: Random) -> int:
        maximum = self.maxima[index(s)]
        rank = np.int64(below(rng.state, maximum.ties))
        if self.tree is not None:
            root(self.q, self.tree, index(s), maximum.action)
            return index(descend(self.q, self.tree, index(s), rank)[1])
        return index(_nth_equal(self.q, index(s), maximum.value, rank))


@inline_kernel
def _nth_equal(q: np.ndarray, s: int, value: float, n: Any) -> uint32:
    """The action with this value that has n such actions before it."""
    a, b = uint32(0), uint32(0)
    while b < q.shape[1]:
        a = pick((q[s, b] == value) & (n == 0), b, a)
        n -= q[s, b] == value
        b = uint32(b + 1)
    return a
