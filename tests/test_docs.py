"""The manual is true: its examples run, its links resolve, and it names all that is public."""

import inspect
import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import fastrl as fr
from fastrl.cli import app
from fastrl.reproduce import REPRODUCTIONS
from fastrl.running.experiment import read_experiment
from fastrl.simulation.settings import Settings, criterion_for
from fastrl.simulation.simulation import Simulation

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def text(page):
    return page.read_text(encoding="utf-8")


def tokens(page):
    return MarkdownIt().enable("table").parse(text(page))


def blocks(page, language):
    return [token for token in tokens(page) if token.type == "fence" and token.info == language]


def script(page):
    """The Python blocks, each at its own line numbers, so that a traceback points into the page."""
    lines = []
    for block in blocks(page, "python"):
        lines += [""] * (block.map[0] + 1 - len(lines)) + block.content.splitlines()
    return "\n".join(lines)


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.content.replace("\\\n", " ").splitlines():
            if line.startswith("fastrl "):
                yield shlex.split(line, comments=True)[1:]


def try_command(words):
    """Run it on two seeds. Only parse it if it is slow, or needs a shell or a cluster."""
    name = words[0]
    if name == "reproduce" or any("$" in word or word == "--scheduler" for word in words):
        parsed = typer.main.get_command(app).commands[name].make_context(name, words[1:])
        assert set(parsed.params.get("names") or ()) <= set(REPRODUCTIONS)
    else:
        result = CliRunner().invoke(app, words + ["--seeds", "2"] * (name == "run"))
        assert result.exit_code == 0, f"{words}: {result.output}"


@pytest.mark.slow
@EACH_PAGE
def test_examples_run(page, tmp_path, monkeypatch):
    """A page's TOML is `experiment.toml`, and its first Python block is `my_file.py`."""
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "toml") or blocks(DOCS / "running.md", "toml"):
        Path("experiment.toml").write_text(block.content, encoding="utf-8")
        function = "calibrate" if "[calibrate]" in block.content else "run"
        assert read_experiment("experiment.toml", function)["agents"]
    for block in blocks(page, "python")[:1]:
        Path("my_file.py").write_text(block.content, encoding="utf-8")
    for block in blocks(page, "py"):
        compile(block.content, page.name, "exec")
    path = tmp_path / f"{page.name}.py"
    path.write_text(script(page), encoding="utf-8")
    plt.switch_backend("agg")
    runpy.run_path(str(path), run_name="__main__")
    plt.close("all")
    for words in commands(page):
        try_command(words)


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [token.attrGet("href") or token.attrGet("src") for token in inline]
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    found = tokens(page)
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@EACH_PAGE
def test_links_resolve(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_reference_leads_to_every_page():
    linked = {link.partition("#")[0] for link in links(DOCS / "reference.md")}
    assert {page.name for page in DOCS.glob("*.md")} - linked == {"reference.md"}


@pytest.mark.parametrize("module", [fr, fr.agents, fr.envs, fr.theory, fr.transfer, fr.multitask])
def test_every_public_name_is_in_the_docs(module):
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if not (name.startswith("_") or inspect.ismodule(value) or name == "Any")
    ]
    code = [
        child.content
        for page in DOCS.glob("*.md")
        for token in tokens(page)
        for child in token.children or ()
        if child.type == "code_inline"
    ]
    assert set(names) - set(re.findall(r"\w+", " ".join(code))) == set()


def agent_row(kind):
    mdp = fr.envs.bandit() if kind.one_state else fr.envs.reset_chain(3)
    cell = Simulation(mdp, kind(), Settings.checked(steps=1, **criterion_for(kind)))
    shared = {"exploration_table", "initial_q", "by_stage", "ties"}
    assert "exploration_table" in kind().parameters or kind().generative
    own = ", ".join(f"`{name}`" for name in kind().parameters if name not in shared)
    paper, guarantee, step_cost, space = kind.facts
    able = ["Yes" if flag else "No" for flag in (cell.settles, cell.leaps)]
    cells = [f"`{kind.__name__}`, `{kind.name}`", paper, guarantee, own, step_cost, space, *able]
    return f"| {' | '.join(cells)} |"


def test_the_table_of_agents_matches_the_code():
    table = text(DOCS / "agents.md").partition("## All agents")[2].splitlines()
    rows = [line for line in table if line.startswith("| `")]
    wanted = list(map(agent_row, fr.agents.AGENTS.values()))
    missing = "\n".join(row for row in wanted if row not in rows)
    assert not missing, f"docs/agents.md needs these rows:\n{missing}"
    assert len(rows) == len(wanted)
