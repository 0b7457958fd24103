"""Verdicts on a changing policy's gain, against a dense solve at each change."""

import numpy as np
import pytest

import fastrl as fr
from fastrl.mdp.arguments import frozen
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.scoring.average import average_mistake_level, new_average_scorer
from tests.kernels.test_scorer import note_change, reset_scorer
from tests.random_mdps import random_mdp
from tests.twins.average import dense, gain_and_bias

MDPS = [
    *map(random_mdp, range(12)),
    *(fr.envs.garnet(30, 3, successors) for successors in (1, 2, 5)),
    fr.envs.river_swim(8),
    fr.envs.maze("S..S\n.#..\n...G", 0.2, 0.0, {"G": 10}),
]


@pytest.mark.parametrize("random_share", [0, 0.3, 1])
@pytest.mark.parametrize("epsilons", [[0.0], [-0.2, -0.05, -0.01, 0.0, 0.01, 0.05, 0.2]])
def test_every_verdict_is_right(random_share, epsilons):
    rng, verdicts = np.random.default_rng(0), []
    for mdp in MDPS:
        (P, R), (S, A), live = dense(mdp), mdp.allowed.shape, np.flatnonzero(~mdp.terminal)
        uniform = mdp.allowed / mdp.allowed.sum(axis=1, keepdims=True)
        threshold = gain_and_bias(P, R, uniform)[0][0] + 1e-3 * np.pi
        scorer = new_average_scorer(mdp.outcomes, frozen(threshold - R), epsilons)
        action, probs = np.zeros(S, np.int32), np.zeros((S, A))
        for step in range(120):
            if step % 60 == 0:
                reset_scorer(scorer)
            for s in range(S) if step % 60 == 0 else rng.choice(live, rng.integers(3)):
                action[s] = rng.choice(A, p=uniform[s])
                probs[s] = np.eye(A)[action[s]]
                if rng.random() < random_share:
                    action[s], probs[s] = MIXED, 0.8 * probs[s] + 0.2 * uniform[s]
                note_change(scorer, s)
            gain = gain_and_bias(P, R, probs)[0]
            for s in rng.choice(live, 3).tolist():
                verdicts.append(average_mistake_level(mdp.outcomes, scorer, action, probs, s))
                assert verdicts[-1] == (threshold - gain[s] > epsilons).sum(), (mdp.label, step, s)
    assert 0.2 < np.mean(verdicts) / len(epsilons) < 0.8
