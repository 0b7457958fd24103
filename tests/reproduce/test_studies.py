"""The parts of which studies are made. test_records.py runs the studies themselves."""

import numpy as np
import pytest

import fastrl as fr
from fastrl.reproduce import REPRODUCTIONS, claims, drawing, readings
from fastrl.reproduce.findings import expected_total, panels
from fastrl.reproduce.studies.cliff import cliff

HOLDS, FAILS = claims.above([5, 6, 7], 0), claims.above([5, 6, 7], 5)


def test_every_figure_with_results_is_listed():
    figures = ["4.1", "4.2", "4.4", "4.5", *(f"6.{n}" for n in range(6, 19)), "7.3", "7.4"]
    figures += [f"7.{n}" for n in range(6, 12)]
    assert [name for name in REPRODUCTIONS if name[0].isdigit()] == figures


def test_a_relative_change_has_the_sign_of_the_gain():
    assert claims.change([-9, -9], [-10, -10]) == pytest.approx((0.1, 0.1, 0.1))


def test_the_weakest_case_is_one_that_fails_if_any_does():
    strong_but_failing = claims.above([50, 60, 70], 55)
    assert claims.weakest([HOLDS, strong_but_failing]) == strong_but_failing
    assert claims.weakest([claims.above([8, 9, 10], 0), HOLDS]) == HOLDS


def test_means_of_few_runs_spread_as_the_normal_law_says():
    sample = np.random.default_rng(1).normal(size=100_000)
    assert claims.means_of(sample, 16) == pytest.approx((0, -0.49, 0.49), abs=0.03)


def test_a_claim_names_the_other_readings_under_which_it_holds():
    main = [
        claims.report("a", FAILS, why="Why."),
        claims.report("b", FAILS),
        claims.check("c", HOLDS),
    ]
    others = {
        name: [claims.report("", evidence) for evidence in found]
        for name, found in {"x": (HOLDS, FAILS, FAILS), "y": (FAILS, FAILS, HOLDS)}.items()
    }
    told = readings.with_readings(main, others)
    assert [claim.why for claim in told] == [
        "Why. It holds with: x.",
        "No other reading helps.",
        "",
    ]
    assert [claim.evidence for claim in told] == [FAILS, FAILS, HOLDS]
    assert [row[-1] for row in readings.readings_table(main, others).rows].count("yes") == 2


def test_error_bars_are_explained_once_and_those_of_a_share_stay_within_0_and_1():
    picture, axes = panels(2)
    for ax in axes:
        drawing.bars(ax, {"": np.array([[True] * 9 + [False]])}, ["a"])
    assert [text.get_text() for text in picture.texts] == ["Error bars: 95% intervals of the mean."]
    ((_, low), (_, high)) = axes[0].collections[0].get_segments()[0]
    assert (low, high) == pytest.approx((0.555, 0.9975), abs=1e-3)


def test_a_baselines_total_is_not_discounted():
    assert expected_total(fr.envs.gridworld(3, slip=0), fr.envs.gridworld_recovery(3), 100) == -4


def test_the_cliff_has_gymnasiums_values():
    ours, theirs = cliff(), fr.MDP.from_gymnasium("CliffWalking-v1", 1.0)
    assert fr.solve(ours).v[:37] == pytest.approx(fr.solve(theirs).v[:37])
    assert ours.start @ fr.solve(ours).v == pytest.approx(-13)
    assert ours.reward_range == theirs.reward_range
