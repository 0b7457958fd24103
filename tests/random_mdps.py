"""Small, awkward random MDPs for property tests."""

import numpy as np

from fastrl import MDP
from fastrl.envs import garnet


def random_mdp(seed, gamma=None):
    """An MDP of up to 8 states and 4 actions, which `seed` alone decides.

    Across seeds there are: one state; one action; forbidden actions; terminal states; done flags;
    unreachable states; one next state with several rewards; negative, constant, tied and Bernoulli
    rewards; several start states; dense and sparse storage; and gamma 0. Gamma is below 1 unless
    it is given.
    """
    rng = np.random.default_rng([seed, 0x6D6470])
    n_states, n_actions = rng.choice([1, 2, 3, 4, 5, 6, 8]), rng.choice([1, 2, 2, 3, 4])
    drawn_gamma = rng.choice([0.0, 0.5, 0.8, 0.9, 0.9, 0.95])
    shape = (n_states, n_actions, rng.integers(1, 5))

    reachable = n_states - (n_states > 2 and rng.random() < 0.3)
    next_state = rng.integers(reachable, size=shape)
    probability = rng.dirichlet(np.ones(shape[2]), size=shape[:2])
    kind = rng.choice(["unit", "bernoulli", "negative", "mixed", "tied", "rare", "constant"])
    reward = {
        "unit": rng.random(shape),
        "bernoulli": rng.choice([0, 0.1, 0.5, 0.8, 1], size=shape),
        "negative": -0.5 - 3 * rng.random(shape),
        "mixed": rng.normal(0, 5, shape),
        "tied": rng.integers(-1, 2, shape),
        "rare": 1.0 * (rng.random(shape) < 0.2),
        "constant": np.full(shape, rng.choice([-1.0, 0.0, 2.0])),
    }[kind]

    terminal = rng.random(n_states) < rng.choice([0, 0, 0.35])
    terminal[0] = False
    allowed = rng.random(shape[:2]) >= rng.choice([0, 0, 0.4])
    allowed[np.arange(n_states), rng.integers(n_actions, size=n_states)] = True
    start = rng.random(n_states) * (rng.random(n_states) < rng.choice([0, 0.7])) * ~terminal
    start[0], start[reachable:] = 0.5, 0
    options = {
        "gamma": drawn_gamma if gamma is None else gamma,
        "start": start / start.sum(),
        "terminal": terminal,
        "terminal_values": 0,
        "allowed": allowed,
        "bernoulli": kind == "bernoulli",
        "label": f"random_{seed}",
    }

    state, action, _ = np.indices(shape)
    if rng.random() < 0.35:
        transitions = np.zeros((n_states, n_actions, n_states))
        np.add.at(transitions, (state, action, next_state), probability)
        return MDP(transitions, reward[..., 0], **options)
    done = rng.random(shape) < rng.choice([0, 0.25])
    return MDP.from_columns(state, action, next_state, probability, reward, done=done, **options)


def weakly_joined(n_states, probability, gamma=0.5):
    """Two Garnets of one action, each state of which leads to its twin with this probability."""
    half = garnet(n_states, 1, 5).outcomes
    state = np.tile(np.r_[np.arange(n_states).repeat(5), np.arange(n_states)], (2, 1))
    ahead = np.r_[half.next_state, np.arange(n_states) + n_states]
    chance = np.r_[half.probability * (1 - probability), np.full(n_states, probability)]
    offset = np.array([[0], [n_states]])
    ahead = (ahead + offset) % (2 * n_states)
    return MDP.from_columns(state + offset, 0, ahead, chance, state / n_states, gamma)
