"""How Sphinx builds the manual: `make docs`."""

import nearkin

project = "nearkin"
release = nearkin.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"  # The docstrings say it in words.
numpydoc_show_class_members = False
