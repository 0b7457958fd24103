"""The site's build fails on what it should. `scripts/docs` builds the real one."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

pytest.importorskip("myst_parser", reason="It needs the docs extra.")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::PendingDeprecationWarning"),  # Within Sphinx and MyST.
]

ROOT = Path(__file__).parents[1]
MODULE = '''"""A module."""

from typing import NamedTuple


class Pair(NamedTuple):
    """A `state` and its action."""

    state: int
    action: int
    """Which was taken: any."""

    def swapped(self):
        """The other way round."""


def gap(x):
    """V* less Q*, and then |x|. See docs/page.md.

        gap = V* - Q*

    Args:
        x: Anything.
    """
'''
PAGE = """# A page

See [below](#a-part) and `sample.gap`.

## A part

```math
\\frac{1}{1 - \\gamma}
```
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds a site of one page and one module, after replacing some of their text."""
    monkeypatch.syspath_prepend(ROOT / "docs/site")
    monkeypatch.syspath_prepend(tmp_path)

    def build(old="", new=""):
        (tmp_path / "docs/gallery").mkdir(parents=True)
        for path in ROOT.glob("docs/gallery/cliff.*"):
            shutil.copy(path, tmp_path / "docs/gallery")
        files = {
            "README.md": "# Home\n\n## Manual\n\n| Topic | [One](docs/page.md) |\n",
            "CHANGELOG.md": "# Changelog\n",
            "CITATION.cff": "",
            "docs/page.md": PAGE,
            "docs/reproductions.md": "# Unlisted\n\n[cliff](gallery/cliff.png)\n",
            "sample.py": MODULE,
        }
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace(old, new), encoding="utf-8")
        modules = [importlib.import_module("sample")]
        return importlib.import_module("site_build").build(tmp_path, modules, tmp_path / "out")

    yield build
    sys.modules.pop("sample", None)
    importlib.import_module("sphinx.pycode").ModuleAnalyzer.cache.clear()


def test_a_sound_site_builds(build, tmp_path):
    assert build()

    def html(name):
        return (tmp_path / f"out/{name}.html").read_text(encoding="utf-8")

    assert "<mfrac>" in html("docs/page")
    assert "api/sample.html#sample.gap" in html("docs/page")
    assert "V* less Q*, and then |x|." in html("api/sample")
    assert "Which was taken: any." in html("api/sample")
    assert "sample.Pair.count" not in html("api/sample")  # It is the tuple's.
    assert "docs/reproductions.html" in html("index")  # The README leaves it out.
    assert "gallery.html#picture-cliff" in html("docs/reproductions")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(#a-part)", "(gone.md)", "gone"),
        ("## A part", "## Renamed", "a-part"),
        ("[below](#a-part)", "![](gone.png)", "gone.png"),
        ("See docs/page.md", "See docs/gone.md", "docs/gone"),
        ("\\frac", "\\fraction", "bad mathematics"),
        ("def gap(x):", "def bare(): ...\ndef gap(x):", "public name sample.bare"),
        ('"""The other way round."""', "...", "public name sample.Pair.swapped"),
        ('"""Which was taken: any."""', "reward: float", "public name sample.Pair.reward"),
    ],
)
def test_a_fault_fails_the_build(build, capfd, old, new, message):
    assert not build(old, new)
    assert message in capfd.readouterr().err
