"""Makes the site's sidebar from the lists of links in ``index.md``, so that no page needs Sphinx's own syntax.

A heading there is a section, and an indented item lies under the item before it. Sphinx warns of a page left out.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from sphinx.application import Sphinx

LINE = re.compile(r"^(?:## (?P<section>.+)|(?P<indent> *)- \[(?P<title>[^]]+)\]\((?P<page>[\w-]+)\.md\))", re.MULTILINE)


def entries(index: str) -> Iterator[tuple[str, str, str]]:
    """Yield the parent page, the section (for those at the top) and the entry of each listed page."""
    section = parent = ""
    for line in LINE.finditer(index):
        entry = f"{line['title']} <{line['page']}>"
        if line["section"]:
            section = line["section"]
        elif line["indent"]:
            yield parent, "", entry
        else:
            parent = line["page"]
            yield "index", section, entry


def append_trees(app: Sphinx, page: str, source: list[str]) -> None:
    sections: dict[str, list[str]] = {}
    for parent, section, entry in entries(Path(app.srcdir, "index.md").read_text("utf-8")):
        if parent == page:
            sections.setdefault(section, []).append(entry)
    for section, children in sections.items():
        caption = [f":caption: {section}"] if section else []
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *caption, "", *children, "```", ""])


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", append_trees)
    return {"parallel_read_safe": True}
