"""The studies from outside the dissertation."""

import pytest

import fastrl as fr
from fastrl.reproduce.studies.cliff import cliff


def test_the_cliff_has_gymnasiums_values():
    ours, theirs = cliff(), fr.MDP.from_gymnasium("CliffWalking-v1", 1.0)
    assert fr.solve(ours).v[:37] == pytest.approx(fr.solve(theirs).v[:37])
    assert ours.start @ fr.solve(ours).v == pytest.approx(-13)
    assert ours.reward_range == theirs.reward_range
