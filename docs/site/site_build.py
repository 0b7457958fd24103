"""Build the manual as a site, in build/site or in the given folder. `scripts/docs` runs this.

It fails on a broken link, mathematics that does not parse, or a public name with no docstring.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import api
import gallery
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def navigation(root: Path) -> dict[str, list[str]]:
    """Pages by topic, from the table under "Manual" in the README. Any other page comes last."""
    manual = (root / "README.md").read_text(encoding="utf-8").partition("\n## Manual\n")[2]
    left = ["CHANGELOG", *(f"docs/{page.stem}" for page in sorted(root.glob("docs/*.md")))]
    topics = {}
    for topic, row in re.findall(r"^\| (.+?) \|(.*)", manual, re.MULTILINE):
        linked = dict.fromkeys(re.findall(r"\]\(([\w/-]+)\.md", row))
        topics[topic] = [name for name in linked if name in left]
        left = [name for name in left if name not in linked]
    return {topic: names for topic, names in (topics | {"More": left}).items() if names}


def gather(root: Path, modules: list[ModuleType], source: Path) -> None:
    """Copy the Markdown pages to `source`, and add the front page, gallery and API reference."""
    shutil.copytree(root / "docs", source / "docs", ignore=shutil.ignore_patterns("site"))
    shutil.copy(root / "CHANGELOG.md", source)
    shutil.copy(root / "CITATION.cff", source)
    shutil.copy(root / "README.md", source / "index.md")
    for page in source.rglob("*.md"):
        text = re.sub(r"(\]\([./]*)README\.md", r"\1index.md", page.read_text(encoding="utf-8"))
        picture_link = r"(?<!!)(\[[^\[\]]*\])\(gallery/([^)]+\.png)\)"
        text = re.sub(picture_link, lambda m: f"{m[1]}(#{gallery.label(m[2])})", text)
        page.write_text(text, encoding="utf-8")

    reference = {f"api/{name}": text for name, text in api.pages(modules).items()}
    topics = {"": ["docs/gallery"], **navigation(root), "API reference": list(reference)}
    front = (source / "index.md").read_text(encoding="utf-8")
    for topic, names in topics.items():
        options = [":hidden:", f":caption: {topic}" * bool(topic)]
        front += "\n".join(["", "```{toctree}", *options, "", *names, "```", ""])
    made = {"index.md": front, "docs/gallery.md": gallery.page(root / "docs/gallery")}
    (source / "api").mkdir()
    for name, text in (made | reference).items():
        (source / name).write_text(text, encoding="utf-8")


def build(root: Path, modules: list[ModuleType], out: Path) -> bool:
    """Write the site to `out`, and print its faults. Returns whether it has none."""
    missing = list(api.undocumented(modules))
    for name in missing:
        print(f"No docstring describes the public name {name}.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "fastrl"
        gather(root, modules, source)
        options = ["--quiet", "--fail-on-warning", "--conf-dir", HERE, "--doctree-dir", folder]
        return build_main(list(map(str, [*options, source, out]))) == 0 and not missing


if __name__ == "__main__":
    site = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build/site"
    if not build(ROOT, api.modules(), site):
        sys.exit("The site has the faults above.")
    print(f"Open {site / 'index.html'}")
