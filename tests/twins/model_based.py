"""The model-based agents that plan, in plain NumPy: dense models, solved from scratch and exactly.

A kernel plans only to within an accuracy, and draws its ties in its own order. So each twin gives
the values that the kernel must be near, and the actions that it may take.
"""

import numpy as np

SLACK = 1e-6


def best_means(p, v, radius, top):
    """The largest mean of v over distributions within an L1 radius of each row of p."""
    order = np.argsort(v)
    moved = np.minimum(radius / 2, 1)
    kept = np.diff((p[..., order].cumsum(axis=-1) - moved[..., None]).clip(0), prepend=0)
    return kept @ v[order] + moved * top


def fixed_point(backup, q):
    while True:
        v = q.max(axis=1)
        q = backup(np.append(v, 0))
        if abs(q.max(axis=1) - v).max() < 1e-10:
            return q


def reward_scale(mdp):
    return np.ptp(mdp.reward_range) or abs(mdp.reward_range[1]) or 1


def near_best(row):
    return row >= row.max() - SLACK


class Planner:
    """Counts of next states, the last column being the end of the episode."""

    def __init__(self, first, mdp):
        self.first, self.q, self.gamma, self.mdp = first, first.copy(), mdp.gamma, mdp
        self.n, self.total = np.zeros((2, *first.shape))
        self.next = np.zeros((*first.shape, len(first) + 1))
        self.used, self.r, self.p = self.n.copy(), self.total.copy(), self.next.copy()
        self.scale = reward_scale(mdp)

    def may_take(self, s):
        return near_best(self.q[s])

    def arrive(self, s, begins):
        pass

    def count(self, s, a, r, s2, done):
        self.n[s, a] += 1
        self.total[s, a] += r
        self.next[s, a, -1 if done else s2] += 1

    def estimate(self, pairs):
        self.used[pairs] = n = self.n[pairs]
        self.r[pairs], self.p[pairs] = self.total[pairs] / n, self.next[pairs] / n[..., None]

    def backup(self, v, r, radius=0.0, cap=np.inf):
        low, high = self.mdp.reward_range
        top = v.max() if low <= 0 <= high else v[:-1].max()
        ahead = best_means(self.p, v, radius, top) if np.any(radius) else self.p @ v
        return np.where(self.used > 0, np.minimum(r + self.gamma * ahead, cap), self.first)

    def solve(self, r, radius=0.0, cap=np.inf):
        return fixed_point(lambda v: self.backup(v, r, radius, cap), self.q)

    def solve_exactly(self):
        """By policy iteration, for any gamma below 1."""
        states, q = np.arange(len(self.q)), self.first
        rewards, p = np.where(self.used > 0, self.r, self.first), self.gamma * self.p[..., :-1]
        while True:
            chosen = states, q.argmax(axis=1)
            v = np.linalg.solve(np.eye(states.size) - p[chosen], rewards[chosen])
            q = rewards + p @ v
            if (q.max(axis=1) - v <= 1e-14 * (1 + abs(v).max())).all():
                return q

    def batch_ends(self, s, a, m, lag):
        return self.n[s, a] == m or self.n[s, a] - self.used[s, a] > lag * self.used[s, a]


class MBIE(Planner):
    def __init__(self, first, mdp, bonus, m, radius=0.0, lag=0.0, v_max=None):
        super().__init__(first, mdp)
        self.v_max = mdp.value_range[1] if v_max is None else v_max
        self.bonus, self.radius, self.m, self.lag = bonus * self.scale, radius, m, lag

    def observe(self, s, a, *outcome):
        if self.n[s, a] < self.m:
            self.count(s, a, *outcome)
            if self.batch_ends(s, a, self.m, self.lag):
                self.estimate((s, a))
                root = np.sqrt(self.used.clip(1))
                self.q = self.solve(self.r + self.bonus / root, self.radius / root, self.v_max)


class E3(Planner):
    def __init__(self, first, mdp, m, threshold):
        super().__init__(first, mdp)
        self.m, self.threshold = m, threshold
        self.allowed = first > -np.inf
        self.escape = self.unknown = np.where(self.allowed, 1.0, -np.inf)

    def may_take(self, s):
        if not self.used[s].any():
            return near_best(np.where(self.allowed[s], -self.n[s], -np.inf))
        if self.escape[s].max() > self.threshold:
            return self.escape[s] >= self.escape[s].max() - 2e-4 * self.threshold
        return near_best(self.q[s])

    def observe(self, s, a, *outcome):
        if self.used[s].any():
            return
        self.count(s, a, *outcome)
        if (self.n[s, self.allowed[s]] >= self.m).all():
            self.estimate((s, self.allowed[s]))
            self.q = self.solve(self.r)
            self.escape = fixed_point(
                lambda v: np.where(self.used > 0, self.gamma * self.p @ v, self.unknown),
                self.escape,
            )


class MoRMax(Planner):
    """It tries each batch in a model of its own, as the paper does."""

    def __init__(self, first, mdp, m, epsilon2):
        super().__init__(first, mdp)
        self.m, self.epsilon2, self.previous = m, epsilon2, np.full(first.shape, np.inf)

    def observe(self, s, a, *outcome):
        if self.previous[s, a] - self.q[s, a] <= self.epsilon2:
            return
        self.count(s, a, *outcome)
        if self.n[s, a] == self.m:
            old = self.r.copy(), self.p.copy()
            self.estimate((s, a))
            tried = self.solve(self.r)
            if self.previous[s, a] == np.inf or tried[s, a] <= self.q[s, a]:
                self.q = tried
            else:
                self.r, self.p = old
            self.previous[s, a] = self.q[s, a]
            self.n[s, a] = self.total[s, a] = self.next[s, a] = 0


class CertaintyEquivalence(Planner):
    def __init__(self, first, mdp, tries, explore):
        super().__init__(first, mdp)
        self.tries, self.explore = tries, explore

    def may_take(self, s):
        return self.first[s] > -np.inf if self.explore else near_best(self.q[s])

    def observe(self, s, a, *outcome):
        self.count(s, a, *outcome)
        if self.n[s, a] >= self.tries:
            self.estimate((s, a))
            self.q = self.solve(self.r)


class UCRL2(Planner):
    observe = Planner.count

    def __init__(self, first, mdp, bonus, radius, v_max):
        super().__init__(first, mdp)
        self.bonus, self.radius, self.v_max = bonus * self.scale, radius, v_max

    def arrive(self, s, begins):
        doubled = (self.n - self.used >= self.used.clip(1))[s, self.may_take(s)]
        assert doubled.all() or not doubled.any(), "A tie hides whether the kernel plans."
        if doubled.all():
            self.estimate(self.n > 0)
            (S, A), t, n = self.n.shape, self.n.sum() + 1, self.n.clip(1)
            r = self.r + self.bonus * np.sqrt(np.log(2 * S * A * t / 0.05) / n)
            radius = self.radius * np.sqrt(np.log(2 * A * t / 0.05) / n)
            self.q = self.solve(r.clip(max=self.mdp.reward_range[1]), radius, self.v_max)


class UCBVI(Planner):
    def __init__(self, first, mdp, steps, period, bonus, scale):
        super().__init__(first, mdp)
        self.period, self.bonus, self.factor = period, bonus, scale
        self.log, self.extra = np.log(5 * first.size * steps / 0.05), np.zeros(first.shape)

    observe = Planner.count

    def arrive(self, s, begins):
        if not (begins or self.n.sum() - self.used.sum() == self.period):
            return
        new = self.n > self.used
        self.estimate(new)
        v, n, width = np.append(self.q.max(axis=1), 0), self.n[new], self.scale / (1 - self.gamma)
        p, L = self.p[new], self.log
        variance = self.gamma**2 * (p * (v - p @ v[:, None]) ** 2).sum(axis=1)
        bernstein = np.sqrt(8 * L * variance / n) + 14 * width * L / (3 * n)
        bernstein += np.sqrt(8 * width**2 / n) + self.scale * np.sqrt(L / (2 * n))
        hoeffding = 7 * width * L / np.sqrt(n)
        self.extra[new] = self.factor * (bernstein if self.bonus == "bernstein" else hoeffding)
        self.q = self.solve(self.r + self.extra, cap=self.mdp.value_range[1])


def posterior_q(mdp, counts, totals, squares, prior, average, rng):
    """Solve one dense draw for each run. `counts` is (runs, S, A, S + 1), the rest (runs, S, A)."""
    low, high = mdp.reward_range
    n = counts.sum(axis=-1)
    mean = totals / n.clip(1)
    spread = squares - n * mean**2 + n / (n + 1) * (mean - high) ** 2
    precision = rng.gamma((1 + n) / 2, 2 / ((high - low) ** 2 + spread))
    r = rng.normal((high + totals) / (n + 1), ((n + 1) * precision) ** -0.5)
    weights = rng.gamma(counts + np.append(np.full(mdp.n_states, prior / mdp.n_states), 0))
    p = (weights / weights.sum(axis=-1, keepdims=True))[..., :-1]
    q = r
    for _ in range(200 if average else round(12 / (1 - mdp.gamma))):
        new = r + (1 if average else mdp.gamma) * np.einsum("rsat,rt->rsa", p, q.max(axis=2))
        q = (q + new - new.max(axis=(1, 2), keepdims=True)) / 2 if average else new
    return q


def psrl_runs(mdp, runs, steps, rng, period=10**9, prior=1.0, resample="doubling", average=False):
    """Many runs of PSRL from state 0. Gives their visits and their last drawn values."""
    table, run = mdp.outcomes, np.arange(runs)
    counts = np.zeros((runs, *mdp.allowed.shape, mdp.n_states + 1))
    totals, squares, used, q = np.zeros((4, *counts.shape[:3]))
    s, age, done = np.zeros(runs, int), np.full(runs, period), np.ones(runs, bool)
    for t in range(steps + 1):
        n = counts.sum(axis=-1)
        doubled = (n - used >= used.clip(1))[run, s, q[run, s].argmax(axis=1)]
        due = (age == period) | {"doubling": doubled, "episode": done, "period": False}[resample]
        q[due] = posterior_q(mdp, counts[due], totals[due], squares[due], prior, average, rng)
        used[due], age[due] = n[due], 0
        if t == steps:
            return n, q
        a = q[run, s].argmax(axis=1)
        way = np.searchsorted(table.probability.cumsum(), s * mdp.n_actions + a + rng.random(runs))
        r, done = table.reward[way], table.done[way]
        counts[
            run, s, a, np.where(done, 0 if average else mdp.n_states, table.next_state[way])
        ] += 1
        totals[run, s, a] += r
        squares[run, s, a] += r * r
        s, age = np.where(done, 0, table.next_state[way]).astype(int), age + 1
