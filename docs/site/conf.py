"""Sphinx's settings. site_build.py gathers the pages and calls it."""

from fastrl import __version__

project, author, release = "fastrl", "The fastrl contributors", __version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "docstrings",
    "mathml",
    "name_links",
]

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = myst_dmath_allow_digits = False  # So "$5 or $6" stays text.
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
smartquotes_action = "D"  # Dashes only.

default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_use_type_comments = False
add_module_names = False
toc_object_entries_show_parents = "hide"
napoleon_numpy_docstring = napoleon_use_param = napoleon_use_keyword = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = f"fastrl {release}"
html_math_renderer = "mathml"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = False
