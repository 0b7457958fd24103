"""Claims, verdicts, and the files and page of a folder of reproductions."""

import json
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from fastrl.reproduce import claims, records, reproduce
from fastrl.reproduce.findings import Finding, by_run, panels
from fastrl.reproduce.publishing import publish

TRUE, FALSE = claims.above([5, 6, 7], 0), claims.above([5, 6, 7], 5)


def finding(name="mine", *made, **fields):
    picture = panels()[0]
    picture.set_size_inches(1, 1)
    given = {"picture": picture, "data": pa.table({"x": [1]}), "printed": "p", "ours": "o"}
    return Finding(name=name, claims=made, **given | fields)


def test_the_interval_decides_and_not_the_mean():
    a, b = [3, 5, 9, 4], [1, 2, 6]
    evidence = claims.greater(a, b)
    assert evidence[1:3] == pytest.approx(
        stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    )
    assert evidence.value > 0 and not evidence.holds and claims.greater(np.add(a, 9), b).holds
    assert TRUE.holds and not FALSE.holds
    assert claims.below([5, 6, 7], 9).holds and not claims.below([5, 6, 7], 7).holds
    half = claims.share([True, False] * 10)
    assert claims.covers(half, 0.7).holds and not claims.covers(half, 0.8).holds
    assert not claims.above([np.nan, 1], 0).holds and not claims.above([1], 0).holds


def test_a_resampled_statistic():
    ratio = claims.resampled(lambda m: m[0] / m[1], [[1, 2, 3], [3, 4, 5]], "< 1", lambda x: x < 1)
    assert ratio.low < ratio.value == 0.5 < ratio.high and ratio.holds
    assert not claims.resampled(np.sum, [[1, 2, 3]], "< 2.1", lambda x: x < 2.1).holds


@pytest.mark.parametrize(
    ("claim", "word"),
    [
        (claims.check("c", TRUE, published="about 6"), "holds"),
        (claims.check("c", FALSE, published="about 6"), "FAILS"),
        (claims.report("c", FALSE, published="about 6"), "not reproduced"),
        (claims.timing("c", FALSE, published="about 6"), "not reproduced"),
    ],
)
def test_only_a_failed_check_fails(claim, word, tmp_path):
    verdicts = publish([finding("mine", claim)], tmp_path)
    assert "about 6" in str(verdicts) and ">about 6<" in verdicts.page.read_text()
    assert verdicts.passed == (word != "FAILS")
    record = json.loads(json.dumps(verdicts.to_dict(), allow_nan=False))
    assert record["reproductions"][0]["claims"][0]["verdict"] == word
    assert word in str(verdicts) and f">{word}<" in verdicts.page.read_text()


def test_the_page_gathers_earlier_calls_in_order_and_keeps_text_as_text(tmp_path):
    (tmp_path / "other.json").write_text("[not ours")
    publish([finding("6.10", notes=["<script>x</script>"])], tmp_path)
    table = by_run({"a": np.eye(2)}, "name", "value", "column")
    page = publish([finding("6.7", data={"runs": table})], tmp_path).page.read_text()
    assert page.index("Figure 6.7.") < page.index("Figure 6.10.")
    assert "<script>" not in page and "&lt;script&gt;" in page and page.count("data:image/png") == 2
    stored = pa.ipc.open_file(tmp_path / "figure-6.7-runs.arrow").read_all()
    assert stored.to_pylist()[1] == {"name": "a", "run": 0, "column": 1, "value": 0}


def test_bad_input_is_refused_before_any_work(tmp_path):
    with pytest.raises(ValueError, match=r"Unknown reproduction '6\.77'"):
        reproduce(["6.7", "6.77"], tmp_path / "out")
    with pytest.raises(TypeError, match="must be text"):
        reproduce(6.10, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(ValueError, match="part of a file's"):
        publish([finding("../up")], tmp_path)
    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(FileExistsError, match="Choose another folder"):
        reproduce("7.3", tmp_path)
    assert (tmp_path / "index.html").read_text() == "my site"


def test_listing_loads_nothing_heavy():
    code = "import sys, fastrl.reproduce; sys.exit(bool({'numba', 'pyarrow'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert publish([finding()], "~/figures").page == tmp_path / "home/figures/index.html"


def test_a_call_resumes_and_reuses_only_whole_findings_of_the_same_code(tmp_path, monkeypatch):
    def call(**options):
        said = []
        verdicts = reproduce(["6.6", "7.4"], tmp_path, progress=said.append, **options)
        return [line.split("] ")[1] for line in said], verdicts.to_dict()

    def interrupt(verdict):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        call(each=interrupt)
    assert {path.stem for path in tmp_path.iterdir()} == {"figure-6.6", "index"}
    assert (tmp_path / "figure-6.6.pdf").read_bytes().startswith(b"%PDF")
    said, resumed = call()
    assert said == ["reusing 6.6", "running 7.4"]
    (tmp_path / "figure-6.6.arrow").unlink()
    assert call() == (["running 6.6", "reusing 7.4"], resumed)
    assert len(records.finished(tmp_path, records.source_digest())) == 2
    assert not records.finished(tmp_path, "other code")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It sends SIGINT.")
def test_the_command_resumes_after_ctrl_c(tmp_path):
    command = [sys.executable, "-m", "fastrl", "reproduce", "7.4", "7.7", "7.8", "--out", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        assert any("running 7.7" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Repeat this to resume" in process.stderr.read()
    assert process.returncode == 130
    resumed = subprocess.run(command, check=True, **pipes)
    assert "reusing 7.4" in resumed.stderr and "running 7.7, 7.8" in resumed.stderr
    assert resumed.stdout.count("Figure 7.") == 3


def test_a_record_without_published_values_opens(tmp_path):
    claim = {"kind": "check", "claim": "c", "verdict": "holds", "value": 1, "low": None}
    claim |= {"high": None, "needs": "= 1", "holds": True, "exact": True}
    record = {"title": "t", "passed": True, "files": [], "claims": [claim], "printed": "p"}
    record |= {"ours": "o", "notes": [], "tables": []}
    for name, quick in ("whole", False), ("shrunken", True):
        records.write(tmp_path, record | {"name": name, "quick": quick})
    page = publish([], tmp_path).page.read_text()
    assert "whole: t" in page and "shrunken" not in page
