"""A block of episodes that overruns a room is halved. It runs uncompiled, so as to force that."""

import pytest
from scipy import stats

import fastrl as fr
from fastrl.simulation.engine import new_output
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl_kernels.compiler.jit import DISABLED
from fastrl_kernels.leaping import attempt, episodes

pytestmark = [pytest.mark.nojit, pytest.mark.skipif(not DISABLED, reason="It patches a kernel.")]


@pytest.mark.parametrize("exact", [True, False])
def test_a_half_must_be_drawn_from_its_block(exact, monkeypatch):
    """State 1 is known after m visits, so the episodes until then follow a negative binomial."""
    draw, size, halvings, m, p, n = episodes.hypergeometric, episodes._block_size, [], 2, 2e-3, 100

    def split(own, others, taken, rng):
        """The wrong way gives each move its mean share, with rare ones rounded down."""
        halvings.append(taken)
        return draw(own, others, taken, rng) if exact else -(-taken * own // (own + others))

    def too_large(graph, most):
        return min(size(graph, most) + int(4 * m / p), most)

    monkeypatch.setattr(episodes, "hypergeometric", split)
    monkeypatch.setattr(episodes, "_block_size", too_large)
    monkeypatch.setattr(attempt, "LONG_WAIT", 2)
    monkeypatch.setattr(attempt, "BACKOFF", 0)
    mdp = fr.MDP([[[1 - p, p]], [[1, 0]]], [[0], [1]], 0.9, start=[1, 0])
    settings = Settings.checked(horizon=2, until="settled", checkpoints=0)
    cell = Simulation(mdp, fr.agents.RMax(m=m), settings)
    engine = cell.engine(first_leap=1, must_leap=True)
    runs = engine.run(new_output(range(n), 4, points=cell.rows_per_run))[0].runs
    assert len(halvings) > 10 * n
    p_value = stats.kstest(runs["episodes"] - m, stats.nbinom(m, p).cdf).pvalue
    assert p_value > 1e-3 if exact else p_value < 1e-6
