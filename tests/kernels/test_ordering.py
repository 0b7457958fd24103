"""Leaps that are made to exceed a limit, and are cut back. They run uncompiled, to be patched."""

import numpy as np
import pytest

from fastrl_kernels.hooks import FOREVER
from fastrl_kernels.leaping import leap, limits
from tests.kernels.test_leap import LEVEL, awkward_task, from_chain, p_against_walks

STICKY = from_chain([[0.2, 0.7, 0.1], [0.05, 0.85, 0.1], [0.5, 0, 0.5]])
CASES = {
    "racing rooms": (STICKY, [6, 28, 6], {}),
    "episodes and steps": (awkward_task(), [FOREVER, 9, 9, 9, 9], {"steps": 40, "episodes": 3}),
}


def reckless_p(case, tail, monkeypatch):
    """Each leap aims to use up the root's room, whatever the others."""
    cut_back, cuts, n = leap.cut_back, [], 400
    monkeypatch.setattr(leap, "LEAST_STEPS", 0)
    monkeypatch.setattr(leap, "CALL_WORK", 0)
    monkeypatch.setattr(leap, "add_stops", lambda *_: False)
    monkeypatch.setattr(leap, "safe_returns", lambda chain, i, *_: min(chain.nodes[i].room, 30))
    monkeypatch.setattr(leap, "tail_for", lambda *_: tail)
    monkeypatch.setattr(leap, "cut_back", lambda *args: cuts.append(1) or cut_back(*args))
    p = p_against_walks(*CASES[case], getattr(leap.leap, "py_func", leap.leap), n)
    return p, np.sum(cuts) / n


@pytest.mark.parametrize("case", CASES)
def test_a_leap_that_is_cut_back_keeps_the_law(case, monkeypatch):
    p, share_cut = reckless_p(case, 1.0, monkeypatch)
    assert share_cut > 0.3 and p > LEVEL


def test_discarding_such_leaps_would_not(monkeypatch):
    assert reckless_p("racing rooms", limits.SAFE_TAIL, monkeypatch)[0] < LEVEL
