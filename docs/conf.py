"""Sphinx's settings. ``contributing.md`` has the command."""

import sys
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parent / "_site"), str(Path(__file__).parent.parent)]

from baracuda import __version__  # noqa: E402

project = "Baracuda"
release = __version__
extensions = ["myst_parser", "navigation", "reference"]

myst_heading_anchors = 4  # the same anchors as a repository's own view of Markdown gives
default_role = "literal"
smartquotes = False
add_module_names = False
toc_object_entries = False  # thousands of them would be copied for each page's sidebar
maximum_signature_line_length = 110

html_theme = "furo"
html_title = f"Baracuda {release}"
html_static_path = ["_site/site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
