import html
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from fastrl.results.report.text import format_estimate
from tests.results.made_up import AWKWARD, INF, cell, results, suite

LABELS = [
    *AWKWARD,
    "*a* & 5% #1 {b} ~^ |c|",
    r"\input{x} \\ `q` --",
    "γ ≥ 0.9, café",
    "&amp; [a](b)",
]


def grid():
    return results(
        cell("a", "x", regret=[1, 2, 3], reward=[-1, -2, -3]),
        cell("b", "x", regret=[10, 20, 30], reward=[-10, -20, -30]),
        cell("a", "y", regret=[5, 5, 5]),
        cell("b", "y", regret=[4, 4, 4]),
        cell("b", "z", regret=[7]),
    )


def awkward():
    return results(*(cell(a, e, regret=[1e9, 2e9]) for e in LABELS for a in LABELS[:2]))


def test_means_intervals_and_the_best():
    table = grid().table("regret", confidence=0.9)
    first = table.values.to_pylist()[0]
    assert (first["low"], first["high"]) == pytest.approx(stats.t.interval(0.9, 2, 2, 3**-0.5))
    assert table.values["best"].to_pylist() == [True, False, False, True, False]
    assert re.search(r"x +\*2\.0 ± 1\.7 +20 ± 17\ny +5 +\*4\nz +- +7", repr(table))
    assert "1 to 3 runs, with 90% intervals" in repr(table) and "*2.0" in table._repr_html_()
    assert grid().table("reward").values["best"].to_pylist()[:4] == [True, False, True, True]
    assert grid().table("regret", better="larger").values["best"][1].as_py()


@pytest.mark.parametrize(
    ("other", "best", "shown"),
    [([1, None], False, "≥4"), ([9, None], True, "≥8"), ([1, INF], True, "∞")],
)
def test_no_mean_is_best_while_one_that_is_not_final_may_beat_it(other, best, shown):
    both = results(cell("a", sample_complexity=[5, 7]), cell("b", sample_complexity=other))
    table = both.table("sample_complexity")
    assert table.values["best"].to_pylist() == [best, False] and shown in repr(table)


def test_a_failure_rate_has_an_exact_interval():
    assert "0 [0, 0.84]" in repr(results(cell(sample_complexity=[1, 2])).table("failed"))


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (12.345, 1.52, "12.3 ± 1.5"),
        (0.5, 0.0996, "0.50 ± 0.10"),
        (-0.001, 2, "0.0 ± 2.0"),
        (123456.7, 1234, "123,457 ± 1,234"),
        (1.234e12, 1.5e11, "(1.23 ± 0.15)e12"),
        (2e-7, 1e-8, "(2.00 ± 0.10)e-7"),
        (3, 0, "3"),
    ],
)
def test_a_mean_has_the_digits_that_its_interval_supports(value, error, text):
    assert format_estimate(value, error) == text


def test_latex(tmp_path):
    text = grid().export(tmp_path / "table.tex", metric="reward").read_text()
    assert r"x & \textbf{$-$2.0 $\pm$ 2.5} & $-$20 $\pm$ 25 \\" in text
    assert re.findall(r"\\(\w+)rule", text) == ["top", "mid", "bottom"]


def test_markdown_shows_labels_as_typed(tmp_path):
    text = awkward().export(tmp_path / "table.md").read_text(encoding="utf-8")
    page = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    firsts = re.findall(r'<td style="text-align:left">(.*)</td>', page)
    assert list(map(html.unescape, firsts)) == LABELS and "<script" not in page
    assert page.count("<strong>") == 2 * len(LABELS)


def test_mathematics_only_when_asked_for():
    table = results(cell(r"$|S|_1$ & 5_$", regret=[1])).table()
    assert r"\$\textbar{}S\textbar{}\_1\$ \& 5\_\$" in table.to_latex()
    assert r"$|S|_1$ \& 5\_\$" in table.to_latex(math=True)
    assert r"$\vert S\vert _1$ \& 5\_\$" in table.to_markdown(math=True)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_table_compiles(tmp_path):
    awkward().export(tmp_path / "a.tex")
    unknown = cell(r"$\epsilon_1$", sample_complexity=[1, None]), cell(sample_complexity=[INF, 1])
    results(*unknown).export(tmp_path / "b.tex", metric="sample_complexity", math=True)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}"
        r"\begin{document}\input{a}\par\input{b}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert b"Missing character" not in (tmp_path / "paper.log").read_bytes()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.tex", {"table": "runs"}, "takes no table"),
        ("t.csv", {"metric": "regret"}, "are for .tex and .md"),
        ("t.md", {"metric": "regert"}, "Did you mean 'regret'"),
    ],
)
def test_a_refused_export_writes_nothing(name, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        grid().export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_report_has_the_scores_over_all_environments(tmp_path):
    page = suite({"a": [[0.2, 0.4]] * 2, "b": [[0.7, 0.9]] * 2}).report(tmp_path / "r.html")
    text = page.read_text(encoding="utf-8")
    assert "interquartile mean of normalised score (loss)" in text and ">0.8<" in text
    assert 'alt="Performance profiles' in text and 'alt="The probability of improvement' in text
