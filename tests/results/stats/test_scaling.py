import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import fastrl as fr
from fastrl.results.stats import power_laws
from tests.results.made_up import INF, cell, results

SIZES = (2, 4, 8)


def sized(values, agent="a", **columns):
    """A cell for each size n, with the sample complexities `values(n)`."""
    return [
        cell(
            agent,
            f"task(n={n})",
            sample_complexity=list(values(n)),
            columns={"n_states": n, "env_n": n} | {k: v(n) for k, v in columns.items()},
        )
        for n in SIZES
    ]


def fit(*cells, **options):
    return results(*cells).scaling(**options).fits.to_pylist()[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stat", ["median", "mean", 0.9])
def test_each_agent_gets_its_exact_power(stat):
    cells = [*sized(lambda n: [3 * n**2] * 4), *sized(lambda n: [5] * 4, "b")]
    found = results(*cells[::-1]).scaling("sample_complexity", by="env_n", stat=stat)
    flat, square = found.fits.to_pylist()
    for name in ("slope", "low", "high"):
        assert (flat[name], square[name]) == pytest.approx((0, 2))
    assert (square["intercept"], square["r_squared"]) == pytest.approx((np.log(3), 1))
    assert found.points["value"].to_pylist() == [5, 5, 5, 12, 48, 192]
    assert "2.000" in repr(found)


@pytest.mark.parametrize("stat", ["median", "mean"])
def test_the_slopes_interval_covers_it(stat, monkeypatch):
    monkeypatch.setattr(power_laws, "RESAMPLES", 299)
    rng, trials = np.random.default_rng(0), 150

    def noisy(n):
        return 1000 * n**1.5 * rng.lognormal(0, 0.5, 15)

    fits = [fit(*sized(noisy), stat=stat) for _ in range(trials)]
    slope, low, high = (np.array([f[name] for f in fits]) for name in ("slope", "low", "high"))
    least = 0.95 - 3 * np.sqrt(0.95 * 0.05 / trials)
    assert np.mean((low <= 1.5) & (high >= 1.5)) >= least
    assert np.mean(abs(slope - 1.5) <= (high - low) / 4) < least  # Half as wide would not do.


def test_cells_that_share_seeds_are_resampled_together():
    luck = np.random.default_rng(0).lognormal(size=20)
    found = fit(*sized(lambda n: n * luck))
    assert (found["low"], found["high"]) == pytest.approx((1, 1))


def test_cells_with_other_seeds_are_resampled_apart():
    luck = np.random.default_rng(0).lognormal(size=20)
    cells = [
        cell("a", f"e{n}", sample_complexity=n * luck[n:], columns={"n_states": n}) for n in SIZES
    ]
    found = fit(*cells)
    assert found["low"] < found["slope"] - 0.1 and found["high"] > found["slope"] + 0.1


@pytest.mark.parametrize("other", [INF, None])
def test_a_median_stands_beside_runs_that_are_not_final_but_its_interval_opens(other):
    found = fit(*sized(lambda n: [n / 2] * 3 + [other if n == 8 else n / 2] * 2))
    assert (found["slope"], found["low"], found["high"]) == pytest.approx((1, 1, INF))


def test_one_seed_gives_a_slope_and_no_interval():
    found = results(*sized(lambda n: [n])).scaling()
    assert found.fits["slope"][0].as_py() == pytest.approx(1)
    assert np.isnan(found.fits["low"][0].as_py())
    assert found.plot(ax=Figure()).get_xscale() == "log"


@pytest.mark.parametrize(
    ("last", "stat", "fault"),
    [
        ([1, None, None], "median", "unfinished"),
        ([1, 1, None], "mean", "unfinished"),
        ([1, INF, INF], "median", "infinite"),
        ([1, 1, INF], "mean", "infinite"),
        ([0, 0, 1], "median", "zero"),
    ],
)
def test_unusable_points_are_refused_by_name(last, stat, fault):
    with pytest.raises(ValueError, match=rf"a on task\(n=8\) is {fault}"):
        fit(*sized(lambda n: last if n == 8 else [1, 2, 3]), stat=stat)


@pytest.mark.parametrize("column", ["gamma", "epsilon", "n_actions", "env_slip"])
@pytest.mark.parametrize("by", ["env_n", "n_states"])
def test_cells_that_differ_in_something_else_are_refused(column, by):
    cells = sized(lambda n: [n, n], **{column: lambda n: n + 1 if column == "n_actions" else 1 / n})
    with pytest.raises(ValueError, match=f"differ in {column}"):
        fit(*cells, by=by)
    assert fit(*cells, by=by, ignore=column)["slope"] == pytest.approx(1)


def test_sizes_may_follow_from_a_parameter():
    cells = sized(lambda n: [n**2] * 2, n_states=lambda n: n**2, agent_m=lambda n: 7 * n)
    assert fit(*cells, by="env_n")["slope"] == pytest.approx(2)
    assert fit(*cells, by="n_states")["slope"] == pytest.approx(1)


def test_the_effective_horizon():
    def cells(*envs):
        return [
            cell("a", env, sample_complexity=[h**3] * 2, columns=dict.fromkeys(names, 1 - 1 / h))
            for env, h, names in zip(envs, (2, 10), [("gamma", "env_gamma")] * 2, strict=True)
        ]

    found = fit(*cells("fork [gamma=0.5]", "fork [gamma=0.9]"), by="effective_horizon")
    assert found["slope"] == pytest.approx(3)
    with pytest.raises(ValueError, match="differ in env"):
        fit(*cells("fork", "rare_step"), by="effective_horizon")


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (1, {}, "needs two values of n_states"),
        (3, {"by": "n_state"}, "Did you mean 'n_states'"),
        (3, {"stat": "medain"}, "Did you mean 'median'"),
        (3, {"by": "seed"}, "no single value of seed"),
        (3, {"by": "gamma", "ignore": ["n_states", "env_n"]}, "needs two values of gamma"),
    ],
)
def test_bad_arguments(count, options, message):
    with pytest.raises(ValueError, match=message):
        fit(*sized(lambda n: [n, n])[:count], **options)


@pytest.mark.parametrize(
    "theory", [True, "r_max", 2, lambda point: point["n_states"] ** 2, {"r_max:m=5": 2}]
)
def test_an_order_is_drawn_as_a_slope_below_all_data(theory):
    ax = results(*sized(lambda n: [5 * n] * 2, "r_max:m=5")).scaling().plot(theory, ax=Figure())
    (order,) = (line for line in ax.lines if line.get_gid() == "order")
    run, rise = np.diff(np.log(order.get_data()))[:, 0]
    assert rise / run == pytest.approx(2)
    assert max(order.get_ydata()) < min(10, *ax.get_yticks(), *ax.get_yticks(minor=True))


def test_an_explicit_bound_is_drawn_at_its_value():
    def bound(point):
        return fr.theory.Bound(1000 * point["n_states"], "a lemma")

    ax = results(*sized(lambda n: [n] * 2)).scaling().plot([bound, "lower_bound"], ax=Figure())
    (dashed,) = (line for line in ax.lines if line.get_linestyle() == "--")
    assert list(dashed.get_ydata()) == [2000, 4000, 8000] and ax.get_ylim()[1] > 8000
    assert [line.get_gid() for line in ax.lines].count("order") == 1


def test_an_agent_without_a_theory():
    with pytest.raises(ValueError, match="knows the orders of delayed_q"):
        results(*sized(lambda n: [n, n])).scaling().plot(True, ax=Figure())


def test_real_runs_by_an_agents_parameter():
    """R-MAX pulls the bad arm m times, and perhaps the good one first, which is no mistake."""
    bandit = fr.envs.bandit([0.0, 1.0])
    agents = fr.grid(fr.agents.RMax, m=[2, 8, 32], v_max=[2, 3])
    runs = fr.run(bandit, agents, seeds=3, epsilon=0.1, until="settled", leap=False)
    fits = runs.scaling(by="agent_m").fits
    assert fits["agent"].to_pylist() == ["r_max:v_max=2.0", "r_max:v_max=3.0"]
    assert fits["slope"].to_pylist() == pytest.approx([1, 1])


def test_local_slopes_and_a_verdict_show_a_bend():
    bent = results(*sized(lambda n: [{2: 2, 4: 4, 8: 32}[n]] * 3)).scaling()
    assert bent.local_slopes["slope"].to_pylist() == pytest.approx([1, 3])
    assert bent.local_slopes["x_to"].to_pylist() == [4, 8]
    (row,) = bent.fits.to_pylist()
    line = stats.linregress(np.log(SIZES), np.log([2, 4, 32]))
    assert row["high"] - 2 == 2 - row["low"] == pytest.approx(stats.t.ppf(0.975, 1) * line.stderr)
    assert row["power_law"] is False and "does not fit" in repr(bent)
    assert fit(*sized(lambda n: [n**2] * 3))["power_law"] is True
    assert fit(*sized(lambda n: [n**2]))["power_law"] is None
    drifting = sized(lambda n: [{2: 200, 4: 400, 8: 920}[n]] * 3)  # Within 5% of its line.
    assert fit(*drifting)["power_law"] is False
    part = fit(*sized(lambda n: [{2: 2, 4: 4, 8: 32}[n]] * 3), within=(4, None))
    assert (part["slope"], part["power_law"]) == (pytest.approx(3), None)


def test_noise_alone_does_not_refute_a_power_law(monkeypatch):
    monkeypatch.setattr(power_laws, "RESAMPLES", 299)
    rng = np.random.default_rng(0)
    cells = (sized(lambda n: 1000 * n * rng.lognormal(0, 1, 15)) for _ in range(40))
    assert sum(not fit(*each)["power_law"] for each in cells) <= 2


def test_instances_of_a_size_are_points_whose_scatter_counts_as_chance():
    factors = {2: (1, 3, 9), 4: (2, 4, 8), 8: (1, 2, 8)}
    cells = [
        cell("a", f"e({n}, {i})", regret=[n * factor] * 2, columns={"n_states": n, "env_seed": i})
        for n in SIZES
        for i, factor in enumerate(factors[n])
    ]
    found = results(*cells).scaling("regret")
    (row,), (first, _) = found.fits.to_pylist(), found.local_slopes.to_pylist()
    assert (row["points"], row["power_law"]) == (9, True) and row["low"] < 0.5 < 1.3 < row["high"]
    assert first["low"] < 1 < first["slope"] == pytest.approx(1 + np.log2(4 / 3))


def test_one_calibrated_cell_a_size_gives_no_verdict():
    cells = [
        cell("a", f"e{n}", regret=[y] * 2, columns={"n_states": n}, settings={"calibrated": "m"})
        for n, y in zip(SIZES, (2, 5, 8), strict=True)
    ]
    found = fit(*cells, metric="regret")
    assert found["power_law"] is None and found["low"] < 0.9


def test_an_agents_parameter_is_a_metric():
    cells = sized(lambda n: [1, 2], agent_m=lambda n: n**3)
    assert fit(*cells, metric="agent_m")["slope"] == pytest.approx(3)


def curve(regret, steps, **options):
    steps = np.array(steps)
    rows = [{"step": steps, "episode": steps // 10, "regret": k * regret(steps)} for k in (1, 2, 3)]
    last = [row["regret"][-1] for row in rows]
    ends = {"steps": int(steps[-1]), "episodes": int(steps[-1]) // 10}
    return cell(curves=rows, regret=last, **ends, **options)


def test_the_exponent_of_a_curve_within_a_range():
    steps = 10 ** np.arange(1, 9)
    cells = curve(lambda t: np.minimum(t, 100 * t**0.5), steps), curve(np.sqrt, steps, env="f")
    whole = results(*cells).scaling("regret", by="step")
    assert whole.fits["line"].to_pylist() == ["a on e", "a on f"]
    assert whole.fits["power_law"].to_pylist() == [False, True]
    assert whole.local_slopes["slope"].to_pylist() == pytest.approx([1] * 3 + [0.5] * 11)
    late = fit(cells[0], metric="regret", by="step", within=(1e4, 1e7))
    assert [late[name] for name in ("slope", "low", "high")] == pytest.approx([0.5] * 3)
    assert late["points"] == 4
    assert len(whole.plot({"a": 0.5}, ax=Figure()).lines) == 5


def test_a_curve_by_episode_is_thinned_and_begins_where_it_is_positive():
    steps = 10 * np.arange(1, 401)
    made = curve(lambda t: (t > 30) * t**2.0, steps, settings={"episodes": 400})
    found = results(made).scaling("regret", by="episode")
    x = found.points["x"].to_pylist()
    assert (x[0], x[-1]) == (4, 400) and len(x) <= 25
    assert found.fits["slope"][0].as_py() == pytest.approx(2)
    with pytest.raises(ValueError, match=r"at episode 1 is zero.*within="):
        results(made).scaling("regret", by="episode", within=(1, 400))
    with pytest.raises(ValueError, match="has 0 in that range"):
        results(made).scaling("regret", by="episode", within=(500, None))


def test_a_curve_is_not_fitted_past_the_end_of_its_runs():
    rows = [{"step": [1, 10, 100][:n], "regret": [1.0, 10, 100][:n]} for n in (2, 2, 3)]
    made = results(cell(curves=rows, steps=[10, 10, 100], regret=[10, 10, 100]))
    assert made.scaling("regret", by="step").points["x"].to_pylist() == [1, 10]
    with pytest.raises(ValueError, match="at step 100 is unfinished"):
        made.scaling("regret", by="step", within=(1, 100))


def test_epsilon_may_follow_from_the_mdp(tmp_path):
    def epsilon(mdp):
        return 0.1 / (1 - mdp.gamma)

    bandits, agent = fr.grid(fr.envs.bandit, means=[[0, 1]], gamma=[0.5, 0.75]), fr.agents.RMax(m=3)
    options = {"seeds": 2, "until": "settled", "leap": False}
    fr.run(bandits, agent, epsilon=epsilon, out=tmp_path, **options)
    found = fr.load(tmp_path).scaling(by="effective_horizon")
    assert found.points["epsilon"].to_pylist() == [0.2, 0.4]
    with pytest.raises(ValueError, match="differ in epsilon"):
        fr.run(bandits, agent, epsilon=[epsilon, 0.3], **options).scaling(by="effective_horizon")
    traced = (fr.trace(bandits[0], agent, steps=9, epsilon=x) for x in (epsilon, 0.2))
    assert next(traced).equals(next(traced))
