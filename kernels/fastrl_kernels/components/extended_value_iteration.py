"""Incremental planning on the best model within confidence intervals."""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import records
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.components.discount import Discount
from fastrl_kernels.components.models import EstimatedModel
from fastrl_kernels.components.policy_iteration import PolicyIteration, needs_policy_iteration
from fastrl_kernels.components.q_table import QTable
from fastrl_kernels.hooks import ANYWHERE, not_inlined
from fastrl_kernels.random.generator import Random

_MAX_EXTRAPOLATIONS = 16  # In one plan. After them it is plain value iteration, which converges.
# `value` is the state's value as its predecessors last saw it.
_STATE = np.dtype(
    [("value", "f8"), ("change", "f8"), ("queued", "?"), ("changed", "?")], align=True
)
_PAIR = np.dtype([("half_radius", "f8"), ("stale", "?")], align=True)
# A stage's queue is `lists[_QUEUED, h S : h S + n_queued]`, and `top` is its best value.
_STAGE = np.dtype([("top", "f8"), ("v_max", "f8"), ("n_queued", "i8")])
_QUEUED, _THIS_ROUND, _CHANGED = range(3)  # The rows of `lists`.


class ExtendedValueIteration(Component):
    """Extended value iteration (Strehl and Littman 2008; Jaksch et al. 2010). It solves

        Q(s, a) = min(v_max, R + gamma max over P' of P' V),  where |P' - P|_1 <= the pair's radius

    The best P' moves half the radius from the worst next states to the best state of all. A change
    in V makes the pairs that lead there stale, and only those are backed up. A pair keeps the value
    that it has until `update_model` names it.

    Round a cycle, changes die out as slowly as gamma^k. When their sum shrinks at a steady rate,
    the values jump to the limit of that series (Aitken's extrapolation). Backups still decide when
    to stop: when no Bellman residual is above accuracy (1 - gamma). With gamma near 1, once they
    have cost as much as policy iteration would, that solves the states which they have reached.

    On an unrolled task it is backward induction, and the best state is that of the next stage.

    Args:
        task: The task.
        q: The table that it writes.
        model: The estimates, whose rewards include any bonus.
        accuracy: The most by which a value may differ from the solution.
        v_max: The cap on values: a number or, on an unrolled task, one for each state.
        has_radii: Whether any radius will be positive.
    """

    def __init__(
        self,
        task: Any,
        q: QTable,
        model: EstimatedModel,
        accuracy: float,
        v_max: Any,
        has_radii: bool = True,
    ) -> None:
        if not accuracy > 0:
            raise ValueError("ExtendedValueIteration needs a positive accuracy.")
        self.q, self.model, self.discount = q, model, Discount(task, task.gamma)
        self.v_max, self.has_radii = float(np.max(v_max)), bool(has_radii)
        # With radii, `top` lags behind values that lag themselves.
        self.tolerance = float(accuracy * self.discount.rate / (1 + self.has_radii))
        may_end = task.reward_range[0] <= 0 <= task.reward_range[1]
        self.end_value = 0.0 if may_end else -np.inf  # The end of an episode is a next state too.
        values = q.maxima["value"]
        self.top, self.top_state = max(values.max(), self.end_value), int(values.argmax())
        self.states, self.pairs = records(task.n_states, _STATE), records(task.shape, _PAIR)
        self.states["value"] = values
        self.order = np.arange(model.edges.size, dtype=uint32)  # Successors by rising value.
        self.lists, self.n_queued = np.zeros((3, task.n_states), uint32), 0
        self.stride = task.states_per_stage
        if self.stride is not None:
            self.stages = records(task.horizon + 1, _STAGE)
            self.stages["top"] = values.reshape(-1, self.stride).max(axis=1).clip(self.end_value)
            self.stages["v_max"] = np.broadcast_to(v_max, task.n_states)[:: self.stride]
        self.solver: Any = None
        if needs_policy_iteration(task, task.gamma):
            self.solver = PolicyIteration(
                values, model.capacity, task.gamma, self.tolerance, self.v_max, self.has_radii
            )

    def update_model(self, s: int, a: int, radius: float) -> None:
        """Plan with the pair's new estimate, and this L1 radius around it. Then call `plan`."""
        for x in self.model.copies(s):
            self.pairs[index(x), index(a)].half_radius = radius / 2
            self._mark_stale(uint32(x), uint32(a))
        if self.solver is not None:
            pair, successors = self.model.estimates[index(s), index(a)], self.model.successors
            number = self.solver.set_pair(s, a, pair.reward)
            for i in range(pair.first, pair.first + pair.width):
                self.solver.add_outcome(number, successors[i].state, successors[i].prob)
            if self.has_radii:
                self.solver.set_radius(number, radius, pair.p_end)

    @not_inlined
    def plan(self, rng: Random) -> int:
        """Back up stale pairs, round by round, and give the news."""
        if self.stride is not None:
            return self._plan_by_stage(rng)
        lists, n_changed, n_backups = self.lists, 0, 0
        last_total, last_rate, extrapolations, solved_at = 0.0, 0.0, 0, 0
        state_work = self.pairs.shape[1] + self.order.size // self.states.size
        while self.n_queued:
            size, self.n_queued, top_in_doubt, total = self.n_queued, 0, False, 0.0
            check_interrupt(size * state_work)
            for i in range(size):
                lists[_THIS_ROUND, uint64(i)] = lists[_QUEUED, uint64(i)]
            for i in range(size):
                s = lists[_THIS_ROUND, uint64(i)]
                state = self.states[s]
                if not state.changed:
                    lists[_CHANGED, uint64(n_changed)], state.changed = s, True
                    n_changed += 1
                if self._back_up_state(s):
                    top_in_doubt |= s == self.top_state or state.value > self.top
                    total += state.change
            n_backups += size
            rate = total / last_total if last_total else 0.0
            steady = 0.5 < rate < 1 and abs(rate - last_rate) < 0.3 * (1 - rate)
            if steady and extrapolations < _MAX_EXTRAPOLATIONS:
                self._extrapolate(size, min(rate, self.discount.gamma))
                extrapolations, top_in_doubt, total = extrapolations + 1, True, 0.0
            last_total, last_rate = total, rate
            if self.solver is not None and self.solver.is_due(n_backups - solved_at, n_changed):
                self._solve(lists[_CHANGED][:n_changed])
                solved_at, last_total = n_backups, 0.0
            elif top_in_doubt and self.has_radii:
                self._find_top()
            if n_backups > self.discount.most_rounds * n_changed:
                self._dequeue_changed()
        news = 0
        for i in range(n_changed):
            self.states[lists[_CHANGED, uint64(i)]].changed = False
            news = self.q.refresh(index(lists[_CHANGED, uint64(i)]), rng)
        return ANYWHERE if n_backups > 1 else news

    def _solve(self, changed: np.ndarray) -> None:
        """Solve these states, and leave only others in the queue, so that the plan must end."""
        states, top = self.states, self.end_value
        for x in range(states.size if self.has_radii else 0):
            if not states[uint64(x)].changed and states[uint64(x)].value > top:
                top, self.top_state = states[uint64(x)].value, x
        self.solver.solve(changed, self.q.q, top)
        for s in changed:
            states[s].value = self.solver.v[s]
            self._mark_predecessors(s)
            if states[s].value > top:
                top, self.top_state = states[s].value, index(s)
        if self.has_radii and top != self.top:
            self.top = top
            self._mark_estimated(0, states.size)
        self._dequeue_changed()

    def _dequeue_changed(self) -> None:
        size, self.n_queued = self.n_queued, 0
        for i in range(size):
            s = self.lists[_QUEUED, uint64(i)]
            self.states[s].queued = False
            if not self.states[s].changed:
                self._enqueue(s)

    def _plan_by_stage(self, rng: Random) -> int:
        for h in range(self.stages.size - 2, -1, -1):
            stage, first, moved = self.stages[h], h * self.stride, False
            check_interrupt(self.stride + stage.n_queued * self.pairs.shape[1])
            for i in range(first, first + stage.n_queued):
                s = self.lists[_QUEUED, uint64(i)]
                moved |= self._back_up_state(s)
                self.q.refresh(index(s), rng)
            stage.n_queued = 0
            if moved and self.has_radii and h > 0:
                top = self.end_value
                for x in range(first, first + self.stride):
                    top = max(top, self.states[uint64(x)].value)
                if self._differ(stage.top, top):
                    stage.top = top
                    self._mark_estimated(first - self.stride, first)
        return ANYWHERE

    def _mark_stale(self, s: Any, a: Any) -> None:
        if self.model.may_take(s, a, self.q):
            self.pairs[s, a].stale = True
            self._enqueue(s)

    def _mark_estimated(self, first: int, stop: int) -> None:
        for s in range(first, stop):
            for a in range(self.pairs.shape[1]):
                if self.model.estimated_from(s, a):
                    self._mark_stale(uint32(s), uint32(a))

    def _enqueue(self, s: Any) -> None:
        if not self.states[s].queued:
            self.states[s].queued = True
            if self.stride is not None:
                h = index(s) // self.stride
                self.lists[_QUEUED, h * self.stride + self.stages[h].n_queued] = s
                self.stages[h].n_queued += 1
            else:
                self.lists[_QUEUED, uint64(self.n_queued)] = s
                self.n_queued += 1

    def _mark_predecessors(self, s: Any) -> None:
        into, offset = self.model.into[self.model.place(s)], self.model.offset(s, -1)
        if offset < 0:
            return
        for i in range(into.first, into.first + into.width):
            source = self.model.predecessors[uint64(i)]
            self._mark_stale(uint32(source.state + offset), source.action)

    def _back_up_state(self, s: Any) -> bool:
        """Back up its stale pairs, and say whether its value has moved."""
        q, state, value = self.q.q, self.states[s], -np.inf
        state.queued = False
        for b in range(q.shape[1]):
            a = uint64(b)
            if self.pairs[s, a].stale:
                self.pairs[s, a].stale = False
                q[s, a] = self._backup(s, a)
            value = max(value, q[s, a])
        if not self._differ(state.value, value):
            state.change = 0.0
            return False
        state.change, state.value = value - state.value, value
        if self.solver is not None:
            self.solver.v[s] = value
        self._mark_predecessors(s)
        return True

    def _extrapolate(self, size: int, rate: float) -> None:
        """Add to each state of this round the changes that are still to come at this rate."""
        for i in range(size):
            s = self.lists[_THIS_ROUND, uint64(i)]
            state = self.states[s]
            if state.change != 0:
                state.value += state.change * rate / (1 - rate)
                if self.solver is not None:
                    self.solver.v[s] = state.value
                self._enqueue(s)
                self._mark_predecessors(s)

    def _differ(self, old: float, new: float) -> bool:
        return abs(new - old) > max(self.tolerance, 1e-14 * max(abs(new), abs(self.v_max)))

    def _find_top(self) -> None:
        """Find the best state. If its value has moved, every estimated pair is stale."""
        top = self.end_value
        for s in range(self.states.size):
            if self.states[uint64(s)].value > top:
                top, self.top_state = self.states[uint64(s)].value, s
        check_interrupt(self.states.size)
        if self._differ(self.top, top):
            self.top = top
            self._mark_estimated(0, self.states.size)

    def _backup(self, s: Any, a: Any) -> float:
        pair, offset = self.model.estimates[self.model.place(s), a], self.model.offset(s, 1)
        top, v_max, ahead = self.top, self.v_max, 0.0
        if self.stride is not None:
            h = index(s) // self.stride
            top, v_max = self.stages[h + 1].top, self.stages[h].v_max
        if self.has_radii:
            ahead = self._best_mean(pair, self.pairs[s, a].half_radius, top, offset)
        else:
            for i in range(pair.first, pair.first + pair.width):
                successor = self.model.successors[uint64(i)]
                ahead += successor.prob * self.states[uint32(successor.state + offset)].value
        value = pair.reward + self.discount.of(pair.reward) * ahead
        return min(self.discount.floored(value), v_max)

    def _best_mean(self, pair: Any, mass: float, top: float, offset: int) -> float:
        """The mean next value, once the lowest `mass` of probability has moved to the top."""
        order, states, successors = self.order, self.states[offset:], self.model.successors
        first = np.int64(pair.first)
        for i in range(first + 1, first + pair.width):  # Insertion sort: the order seldom changes.
            edge, j = order[uint64(i)], i
            value = states[successors[edge].state].value
            while j > first and states[successors[order[uint64(j - 1)]].state].value > value:
                order[uint64(j)] = order[uint64(j - 1)]
                j -= 1
            order[uint64(j)] = edge
        left = min(mass, 1.0)
        mean, p_end = left * top, pair.p_end
        for i in range(first, first + pair.width):
            successor = successors[order[uint64(i)]]
            value = states[successor.state].value
            if value > 0:  # The end of the episode, worth 0, gives up its probability first.
                left, p_end = max(left - p_end, 0.0), 0.0
            moved = min(left, successor.prob)
            mean += (successor.prob - moved) * value
            left -= moved
        return mean
