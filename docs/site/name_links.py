"""A Sphinx extension that links code such as `fr.run` or `RMax(m=5)` to the API reference."""

import re

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode


def link(app: Sphinx, page: nodes.document, name: str) -> None:
    targets = dict(app.env.domains.python_domain.objects)
    for path, target in list(targets.items()):
        if short := re.search(r"\b[A-Z]\w+(\.\w+)?$", path):  # A class, or one of its members.
            targets.setdefault(short[0], target)
    for code in list(page.findall(nodes.literal)):
        path = re.sub(r"^fr\.", "fastrl.", code.astext().partition("(")[0])
        if path in targets and isinstance(code.parent, nodes.paragraph):
            target = targets[path]
            anchor = make_refnode(
                app.builder, name, target.docname, target.node_id, code.deepcopy()
            )
            code.replace_self(anchor)


def setup(app: Sphinx) -> None:
    app.connect("doctree-resolved", link)
