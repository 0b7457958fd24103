"""A Sphinx extension that writes TeX as MathML, which browsers draw with no script or network."""

import re

from docutils import nodes
from docutils.utils.math import MathError
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator


def write(translator: HTML5Translator, node: nodes.Element) -> None:
    block = isinstance(node, nodes.math_block)
    try:
        mathml = tex2mathml(node.astext(), as_block=block)
    except MathError as error:
        logging.getLogger(__name__).warning("bad mathematics: %s", error, location=node)
    else:
        # Browsers leave no space around a function's name, as TeX does.
        mathml = re.sub(r"<mi>(ln|log|exp)</mi>", r'<mi class="function">\1</mi>', mathml)
        translator.body.append(f'<div class="math">{mathml}</div>' if block else mathml)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write, None), (write, None))
