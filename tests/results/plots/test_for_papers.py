import io
import pickle
import shutil

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from fastrl.results.plots import labels
from fastrl.results.stats import bands
from tests.results.made_up import AWKWARD, cell, results, walks
from tests.results.plots.test_plots import drawn_text

pytestmark = pytest.mark.filterwarnings("error")
KINDS = {
    "curves": lambda r, **options: r.plot(**options),
    "boxes": lambda r, **options: r.boxplot(**options),
    "aggregate": lambda r, **options: r.plot_aggregate("loss", resamples=40, **options),
    "profile": lambda r, **options: r.plot_profile("loss", resamples=40, **options),
    "improvement": lambda r, **options: r.plot_improvement(resamples=40, **options),
}
EACH_KIND = pytest.mark.parametrize("draw", KINDS.values(), ids=KINDS)
LONG = [f"delayed_q:{'first=0.125,' * 9}m={m}{',last=0.5' * 9}" for m in (5, 20)]


def agents(*names, env="e"):
    ends = {"optimal_value": 1.0, "uniform_value": 0.0, "loss": [0.1, 0.2, 0.4, 0.8]}
    return results(*(walks(name, env, seed=i, **ends) for i, name in enumerate(names)))


def saved(figure, kind="pdf"):
    figure.savefig(file := io.BytesIO(), format=kind)
    return file.getvalue()


def band_of(ax):
    """The lower and the upper edge at each x."""
    x, y = ax.collections[0].get_paths()[0].vertices.T
    return np.transpose([(y[x == at].min(), y[x == at].max()) for at in np.unique(x)])


@EACH_KIND
def test_a_style_sets_size_and_colours_and_long_labels_leave_room(draw):
    style = {"figure.figsize": (3.3, 2.5), "font.size": 8}
    with mpl.rc_context(style | {"axes.prop_cycle": mpl.cycler(color=["#123456", "#abcdef"])}):
        ax = draw(agents(*LONG, env=f"garnet({'n_states=100, ' * 9})"), ax=Figure())
        text = drawn_text(ax)
        assert b"#123456" in saved(ax.figure, "svg")
        inked = ax.figure.get_tightbbox()
    assert ax.figure.get_size_inches().tolist() == [3.3, 2.5]
    assert "m=5" in text and "m=20" in text
    assert (inked.min > -0.01).all() and (inked.max < (3.31, 2.51)).all()
    assert (ax.get_position().size > 0.35).all()


@EACH_KIND
def test_mathematics_only_when_asked_for(draw):
    both = agents(r"$\alpha$ costs 5$", "_b")
    assert r"$\alpha$ costs 5$" in drawn_text(draw(both, ax=Figure()))
    text = drawn_text(draw(both, ax=Figure(), math=True))
    assert "\N{GREEK SMALL LETTER ALPHA}" in text and "alpha" not in text and "_b" in text


@pytest.mark.parametrize("target", [Figure, lambda: Figure().subfigures().add_subplot()])
def test_saved_fonts_are_not_type_3(target):
    figure = agents("a").plot(ax=target()).get_figure(root=True)
    pdf = saved(pickle.loads(pickle.dumps(figure)))
    assert b"/Type3" not in pdf and b"/CIDFontType2" in pdf
    assert b"/FontType 3" not in saved(agents("a").plot(ax=target(), band=None).figure.figure, "ps")
    assert mpl.rcParams["pdf.fonttype"] == 3


def test_pdf_pages_keep_the_one_font_type_that_they_embed():
    figure = agents("a").plot(ax=Figure()).figure
    with mpl.rc_context({"pdf.compression": 0}), PdfPages(file := io.BytesIO()) as pages:
        pages.savefig(figure)
    assert b"/CIDFontType2" not in file.getvalue() and b"\x00s" not in file.getvalue()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("latex"), reason="LaTeX is not installed")
def test_labels_stay_text_if_latex_sets_them():
    with mpl.rc_context({"text.usetex": True}):
        try:
            saved(Figure().text(0, 0, r"\$", size="small").figure)
        except RuntimeError:
            pytest.skip("LaTeX lacks the packages or fonts that Matplotlib needs")
        assert b"/Type3" not in saved(agents(*AWKWARD, "5% & #1").plot(ax=Figure()).figure)


def test_a_short_cycle_of_colours_is_repeated_with_dashes():
    with mpl.rc_context({"axes.prop_cycle": mpl.cycler(color="kr"), "lines.linewidth": 0.7}):
        lines = agents("a", "b", "c").plot(ax=Figure()).lines
    assert [line.get_color() + line.get_linestyle() for line in lines] == ["k-", "r-", "k--"]
    assert {line.get_linewidth() for line in lines} == {0.7}


def test_shortened_labels_stay_different():
    given = [*LONG, "x" * 99 + "1" + "x" * 99, "x" * 99 + "2" + "x" * 99, "short"]
    shown = labels.fitted(given, 30)
    assert len(set(shown.values())) == 5 and shown[LONG[0]] == "delayed_q:…m=5,…"
    assert all(text.count("\n") <= 2 for text in shown.values())


@pytest.mark.parametrize("block", [20, 2**23])
@pytest.mark.parametrize("per", [None, "step"])
def test_medians_and_quantile_bands(per, block, monkeypatch):
    monkeypatch.setattr(bands, "_BLOCK", block)
    one = results(walks(runs=10))
    totals = one.curves["reward"].to_numpy().reshape(10, 10)
    values = np.diff(totals, prepend=0) if per else totals
    expected = {
        "quartiles": np.quantile(values, [0.25, 0.75], axis=0),
        (0.1, 1): np.quantile(values, [0.1, 1], axis=0),
        "interval": np.sort(values, axis=0)[[1, 8]],  # The 2nd to the 9th of 10 hold 97.9%.
    }
    for band, edges in expected.items():
        ax = one.plot(per=per, stat="median", band=band, ax=Figure())
        np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median(values, axis=0))
        np.testing.assert_allclose(band_of(ax), edges)
    assert ax.get_ylabel().startswith("median")


def skewed(metric, last, **options):
    """Two runs gain nothing, and one gains `last` at each of two steps."""
    rows = [{"step": [1, 2], metric: [gain, 2 * gain]} for gain in (0, 0, last)]
    return results(cell(curves=rows, steps=2, **{metric: [0, 0, 2 * last]}, **options))


@pytest.mark.parametrize("band", ["interval", "std"])
def test_a_band_holds_only_possible_values(band):
    def edges(one, metric, **options):
        return band_of(one.plot(metric, band=band, ax=Figure(), **options))

    assert edges(skewed("regret", 9), "regret")[0].tolist() == [0, 0]
    assert edges(skewed("mistakes", 1), "mistakes", per="step").max() <= 1
    paid = skewed("reward", 1, min_reward=-0.1, max_reward=0.5)
    np.testing.assert_allclose(edges(paid, "reward"), [[-0.1, -0.2], [0.5, 1]])
    np.testing.assert_allclose(edges(paid, "reward", per="step"), [[-0.1] * 2, [0.5] * 2])
    assert edges(skewed("reward", -1), "reward")[1].tolist() == [0, 0]  # No range was stored.


def test_a_band_within_the_limits_is_students_interval():
    one = skewed("reward", 1, min_reward=-9.0, max_reward=9.0)
    row = one.summary().to_pylist()[0]
    assert band_of(one.plot(ax=Figure()))[:, 1] == pytest.approx(
        [row["reward_low"], row["reward_high"]]
    )


def test_log_axes():
    ax = agents("a").plot(xscale="log", yscale="log", ax=Figure())
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert agents("a").boxplot(xscale="log", ax=Figure()).get_xscale() == "log"
    costly = skewed("reward", -1)
    assert costly.plot(yscale="symlog", ax=Figure()).get_yscale() == "symlog"
    for draw, scale in ((costly.plot, "yscale"), (costly.boxplot, "xscale")):
        with pytest.raises(ValueError, match=f"Use {scale}='symlog'"):
            draw(ax=Figure(), **{scale: "log"})


def test_bars_show_the_numbers_of_the_tables():
    both = agents("a", "b")
    for ax, table in (
        (both.plot_aggregate("loss", ax=Figure()), both.aggregate("loss")),
        (both.plot_improvement(ax=Figure()), both.probability_of_improvement()),
    ):
        drawn = [bar.get_bbox().intervalx for bar in ax.patches]
        np.testing.assert_allclose(drawn, np.transpose([table["low"], table["high"]]))
