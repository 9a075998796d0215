"""Sphinx's settings. `make docs` builds the manual as a site."""

import envwrap

project = html_title = "envwrap"
release = envwrap.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_static_path, html_css_files = ["static"], ["wide.css"]
html_show_copyright = html_show_sourcelink = html_copy_source = False

smartquotes = False  # readers copy quoted values into code
myst_heading_anchors = 3  # so that one link works in the site and in the plain files
default_role = "code"  # the docstrings mark code as Markdown does
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_typehints = "none"
