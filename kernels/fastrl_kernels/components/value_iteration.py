"""Incremental value iteration on an empirical model."""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import records
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.components.discount import Discount
from fastrl_kernels.components.models import EmpiricalModel, predecessor_spans
from fastrl_kernels.components.policy_iteration import PolicyIteration, needs_policy_iteration
from fastrl_kernels.components.q_table import QTable
from fastrl_kernels.hooks import ANYWHERE, QUIET, not_inlined
from fastrl_kernels.random.generator import Random

_RESOLUTION = 1e-15  # A change below this share of a value is taken for rounding.
# `value` is the state's value as its predecessors last saw it. The edges into it are
# `links[first : first + width]`.
_STATE = np.dtype(
    [("value", "f8"), ("first", "u4"), ("width", "u4"), ("queued", "?"), ("changed", "?")],
    align=True,
)
_LINK = np.dtype([("weight", "f8"), ("state", "u4"), ("pair", "u4")], align=True)  # gamma P


class ValueIteration(Component):
    """Keeps a table within `accuracy` of a model's optimal values, by work that follows the change.

    A pair keeps the value that it has until `update_model` names it. From then on it holds
    R + gamma P V. `plan` passes changes of V on to predecessors until none is above
    accuracy (1 - gamma). On an unrolled task that is backward induction over the changed states.

    Round a cycle, changes die out as slowly as gamma^k. So with gamma near 1, once passing them on
    has cost as much as policy iteration would, that solves the states which they have reached.

    Args:
        task: The task.
        q: The table that it writes.
        model: The samples.
        accuracy: The most by which a value may differ from the model's optimal one.
        gamma: The discount, if not the task's.
    """

    def __init__(
        self, task: Any, q: QTable, model: EmpiricalModel, accuracy: float, gamma: Any = None
    ) -> None:
        gamma = task.gamma if gamma is None else gamma
        if not (0 <= gamma <= 1 and accuracy > 0):
            raise ValueError("ValueIteration needs gamma from 0 to 1, and a positive accuracy.")
        self.q, self.model, self.discount = q, model, Discount(task, gamma)
        self.tolerance, self.period = float(accuracy * self.discount.rate), model.period
        self.resolution = _RESOLUTION if self.discount.floor is None else 1e-9
        self.states = records(task.n_states, _STATE)
        self.states["value"] = q.maxima["value"]
        self.states["first"][: len(model.pairs)], size = predecessor_spans(model, task)
        self.links = records(size, _LINK)
        self.link_of = np.zeros(model.edges.size, uint32)  # 1 + each edge's link, or 0.
        self.queue = np.zeros(task.n_states + 1, uint32)  # A ring.
        self.changed = np.zeros(task.n_states, uint32)
        self.solver: Any = None
        if needs_policy_iteration(task, gamma):
            self.solver = PolicyIteration(q.maxima["value"], model.capacity, gamma, self.tolerance)

    def update_model(self, s: int, a: int, bonus: float) -> None:
        """Plan with the pair's samples as they stand, and a bonus on its reward. Then `plan(s)`."""
        model, row = self.model, self.model.place(s)
        pair, edges = model.pairs[row, index(a)], model.edges
        reward = pair.reward / pair.count + bonus
        for i in range(pair.first, pair.first + pair.width):
            target = self.states[edges[i].state]
            if self.link_of[i] == 0:
                target.width += 1
                self.link_of[i] = target.first + target.width
            link = self.links[self.link_of[i] - 1]
            link.state, link.pair = row, row * self.q.q.shape[1] + a
            link.weight = self.discount.of(reward) * (edges[i].count / pair.count)
        if self.solver is not None:
            number = self.solver.set_pair(s, a, reward)
            for i in range(pair.first, pair.first + pair.width):
                self.solver.add_outcome(number, edges[i].state, edges[i].count / pair.count)
        for x in model.copies(s):
            total, offset = reward, model.offset(x, 1)
            for i in range(pair.first, pair.first + pair.width):
                ahead = self.states[index(edges[i].state + offset)].value
                total += self.links[self.link_of[i] - 1].weight * ahead
            if model.may_take(x, a, self.q):
                self.q.q[index(x), index(a)] = total

    @not_inlined
    def plan(self, s: int, rng: Random) -> int:
        """Spread a change in `s`, and in its copies at other stages, and give the news."""
        states, queue, q, model = self.states, self.queue, self.q.q, self.model
        head, tail, n_changed, work, backups = 0, 1, 0, 0, 0
        tolerance, resolution = self.tolerance, self.resolution
        for copy in model.copies(s):  # The last is queued now, the others in their turn.
            queue[0], self.changed[uint64(n_changed)] = copy, copy
            states[index(copy)].queued = states[index(copy)].changed = True
            n_changed += 1
        while head != tail:
            if self.solver is not None and self.solver.is_due(backups + head, n_changed):
                head, backups, tail = 0, 0, self._solve(n_changed)
                n_changed += tail
                continue
            x = queue[uint64(head)]
            head += 1
            if head == queue.size:
                check_interrupt(work + head * q.shape[1])
                head, work, backups = 0, 0, backups + head
                if backups > self.discount.most_rounds * n_changed:  # Later plans stop sooner.
                    tolerance, self.resolution = np.inf, _RESOLUTION / self.discount.rate
            state, into, offset = states[x], states[model.place(x)], model.offset(x, -1)
            state.queued = False
            if self.period is not None and offset >= 0 and model.place(x) == model.place(s):
                queue[uint64(tail)] = x - self.period
                tail += 1  # A plan by stage queues each state once, so the ring never wraps.
            top = q[x, 0]
            for a in range(1, q.shape[1]):
                top = max(top, q[x, uint64(a)])
            top = self.discount.floored(top)
            change = top - state.value
            if abs(change) <= max(tolerance, resolution * abs(top)):
                continue
            state.value, work = top, work + into.width
            if self.solver is not None:
                self.solver.v[x] = top
            if offset < 0:
                continue
            for i in range(into.first, into.first + into.width):
                link = self.links[uint64(i)]
                q.flat[uint32(link.pair + offset * q.shape[1])] += link.weight * change
                before = uint32(link.state + offset)
                source = states[before]
                if not source.queued:
                    queue[uint64(tail)], source.queued = before, True
                    tail = tail + 1 if tail + 1 < queue.size else 0
                    if not source.changed:
                        self.changed[uint64(n_changed)], source.changed = before, True
                        n_changed += 1
        check_interrupt(work)
        news = QUIET
        for i in range(n_changed):
            states[self.changed[i]].changed = False
            news = self.q.refresh(index(self.changed[i]), rng)
        return news if n_changed == 1 else ANYWHERE

    def _solve(self, n: int) -> int:
        """Solve the n changed states. Queue the others that lead to them, and give their number.

        A plan goes on only if there are such others, so rounding cannot keep it going.
        """
        states, changed, q, tail = self.states, self.changed, self.q.q, 0
        self.solver.solve(changed[:n], q, 0.0)
        for k in range(n):
            states[changed[k]].queued = False
        for k in range(n):
            state = states[changed[k]]
            change, state.value = self.solver.v[changed[k]] - state.value, self.solver.v[changed[k]]
            for i in range(state.first, state.first + state.width):
                link = self.links[uint64(i)]
                source = states[link.state]
                if not source.changed:
                    self.queue[uint64(tail)] = changed[uint64(n + tail)] = link.state
                    source.queued = source.changed = True
                    tail += 1
                if source.queued:
                    q.flat[link.pair] += link.weight * change
        return tail
