"""Sarsa(lambda), Double Q-learning and UCB Q-learning in plain NumPy."""

import numpy as np

from tests.twins.core_agents import Exploring, Greedy


def sarsa(q, gamma, rows, lambda_=0.0, traces="replacing", alpha=0.1, decay=None):
    """Sutton and Barto's algorithm, with a dense table of traces. Only `rows` are random.

    It gives the values after each step's update, and those from which each action was drawn. The
    last step is left out unless it ends an episode, since its next action is not known.
    """
    q, e, n = q.copy(), np.zeros(q.shape), np.zeros(q.shape)
    after, drawn_from = [q.copy()], [q.copy()]
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        s, a, r, s2, done = row.values()
        if not done and following is None:
            break
        error = r + (0 if done else gamma * q[s2, following["action"]]) - q[s, a]
        e *= gamma * lambda_
        e[s, a] = 1 + (e[s, a] if traces == "accumulating" else 0)
        e[e < 1e-5] = 0
        n[s, a] += 1
        before = q.copy()
        q += (np.maximum(n, 1) ** -decay if decay else alpha) * e * error
        after.append(q.copy())
        drawn_from.append(after[-1] if done else before)
        e *= not done
    return after, drawn_from


class DoubleQ(Exploring):
    def __init__(self, q, gamma, seed, **rule):
        super().__init__(q, gamma, seed, **rule)
        self.both, self.n = np.array([q, q]), np.zeros((2, *q.shape))
        for row in q.repeat(2, axis=0):  # Each estimate's table breaks its first ties too.
            self.stream.argmax(row)

    def observe(self, t, s, a, r, s2, done):
        coin = self.stream.below(2)
        mine, other = self.both[coin], self.both[1 - coin]
        self.n[coin, s, a] += 1
        alpha = 1 / self.n[coin, s, a] ** self.decay if self.decay else self.alpha
        best = self.stream.argmax(mine[s2])
        target = r if done else r + self.gamma * other[s2, best]
        old = mine[s, a]
        mine[s, a] += alpha * (target - old)
        if mine[s, a] != old:
            self.stream.argmax(mine[s])
        self.write(s, a, (mine[s, a] + other[s, a]) / 2)


class UCBQ(Greedy):
    def __init__(self, q, gamma, seed, n_pairs, h, bonus, risk):
        super().__init__(q, gamma, seed)
        self.n_pairs, self.h, self.bonus, self.risk = n_pairs, h, bonus, risk
        self.x, self.n = q.copy(), np.zeros(q.shape)

    def observe(self, t, s, a, r, s2, done):
        self.n[s, a] += 1
        k = self.n[s, a]
        alpha = (self.h + 1) / (self.h + k)
        b = self.bonus * np.sqrt(np.log(self.n_pairs * (k + 1) * (k + 2) / self.risk) / k)
        self.x[s, a] = (1 - alpha) * self.x[s, a] + alpha * (self.backup(r, s2, done) + b)
        self.write(s, a, min(self.q[s, a], self.x[s, a]))
