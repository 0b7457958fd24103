"""The learners with a generative model, from their papers, on dense arrays.

Each takes the samples as an iterator of rows of `fr.trace`, and gives its last Q, (S, A). By stage
the states are h S + s, of which the last S are terminal.
"""

import math

import numpy as np


class Model:
    """Reads n samples of each usable pair in turn."""

    def __init__(self, mdp, rows, horizon=None):
        self.rows, self.gamma, self.period = iter(rows), mdp.gamma, mdp.n_states * bool(horizon)
        self.usable = mdp.allowed & ~mdp.terminal[:, None]
        self.first = np.where(mdp.allowed | mdp.terminal[:, None], 0.0, -np.inf)
        self.rate = 1 - mdp.gamma
        if horizon:
            self.usable = np.vstack([self.usable] * horizon + [np.zeros_like(self.usable)])
            self.first = np.vstack([self.first] * horizon + [np.zeros_like(self.first)])
            self.rate = 1 / sum(mdp.gamma**h for h in range(horizon))

    def operator(self, n=1):
        """The empirical Bellman operator of the next samples. It gives the usable pairs' values."""
        pairs = np.argwhere(self.usable).repeat(n, axis=0)
        rows = [next(self.rows) for _ in pairs]
        state, action, r, s2, done = (np.array([row[name] for row in rows]) for name in rows[0])
        assert (action == pairs[:, 1]).all()
        if self.period:
            s2 = s2 + (pairs[:, 0] - state) + self.period
        else:
            assert (state == pairs[:, 0]).all()
        return lambda q: (r + self.gamma * ~done * q.max(axis=1)[s2]).reshape(-1, n).mean(axis=1)

    def table(self, values):
        q = self.first.copy()
        q[self.usable] = values
        return q


def synchronous_q(model, iterations, alpha=None, decay=None, initial_q=0.0):
    q = model.table(initial_q)
    for k in range(1, iterations + 1):
        step = k**-decay if decay else alpha or 1 / (1 + model.rate * k)
        q = model.table((1 - step) * q[model.usable] + step * model.operator()(q))
    return q


def speedy_q(model, iterations, initial_q=0.0):
    q = before = model.table(initial_q)
    for k in range(iterations):
        bellman = model.operator()
        # The form of the paper's analysis: Q is a running mean of these targets.
        target = k * bellman(q) - (k - 1) * bellman(before)
        q, before = model.table((k * q[model.usable] + target) / (k + 1)), q
    return q


def phased_q(model, m, phases):
    q = model.table(0.0)
    for _ in range(phases):
        q = model.table(model.operator(m)(q))
    return q


def variance_reduced_q(model, epochs, scale, delta=0.05, initial_q=0.0):
    q, events = model.table(initial_q), 8 * epochs * model.usable.sum() / delta
    for m in range(1, epochs + 1):
        n = math.ceil(scale * 4**m * math.log(events) / model.rate**2)
        center, recentering = q, model.operator(n)(q)
        for k in range(1, 1 + math.ceil(scale * math.log(events / model.rate) / model.rate**3)):
            bellman, step = model.operator(), 1 / (1 + model.rate * k)
            target = bellman(q) - bellman(center) + recentering
            q = model.table((1 - step) * q[model.usable] + step * target)
    return q


def plug_in(model, m):
    """By value iteration. Its stages share no samples, as if the MDP had stages."""
    bellman, q = model.operator(m), model.table(0.0)
    for _ in range(10_000):
        q, before = model.table(bellman(q)), q
        if np.allclose(q, before, rtol=1e-14, atol=0):
            return q
    raise AssertionError("Value iteration did not converge.")
