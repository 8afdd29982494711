"""Runs the examples, and the Python in the README and the docs.

The blocks of one page share a namespace. One that follows ``<!-- needs: gpu -->`` runs only where there is a GPU, and
``webgpu`` only where that has an adapter; any other name there is a module that must be installed.
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from baracuda._backends.wgpu import adapter
from baracuda._driver.device import unusable_reason

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(
    r"(?:<!-- needs: (?P<needs>[\w, ]+?) -->\s*?)?^(?P<indent> *)```python\n(?P<code>.*?)^ *```$",
    re.DOTALL | re.MULTILINE,
)
PAGES = [
    page
    for page in (*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]


def is_present(need):
    lacks = {"gpu": unusable_reason, "webgpu": adapter.unusable_reason}.get(need)
    return lacks() is None if lacks else importlib.util.find_spec(need) is not None


def script_of(text):
    """Return the blocks that can run here, each at its own lines, so that a traceback gives the page's numbers."""
    lines = []
    for block in BLOCK.finditer(text):
        if all(map(is_present, re.findall(r"\w+", block["needs"] or ""))):
            lines += [""] * (text.count("\n", 0, block.start("code")) - len(lines))
            lines += [line.removeprefix(block["indent"]) for line in block["code"].splitlines()]
    return "\n".join(lines)


def run(script, folder):
    """Run in a process of its own, as a reader would, so that nothing it sets reaches other tests."""
    path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    environment = {**os.environ, "PYTHONPATH": path}
    done = subprocess.run([sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("example", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda path: path.name)
def test_example_runs(example, tmp_path):
    run(example, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_runs(page, tmp_path):
    source = script_of(page.read_text("utf-8"))
    if not source:
        pytest.skip("every block needs something that is not here")
    script = tmp_path / page.name
    script.write_text(source, "utf-8")
    run(script, tmp_path)


def test_blocks_keep_their_lines_and_heed_their_needs():
    text = "```python\na\n```\n"
    text += "<!-- needs: absent_module -->\n```python\nb\n```\n"
    text += "<!-- needs: numpy -->\n\n```python\nc\n```\n"
    assert {number: line for number, line in enumerate(script_of(text).splitlines(), 1) if line} == {2: "a", 11: "c"}


def test_the_readmes_links_lead_somewhere():
    """The site's build checks those of the other pages."""
    links = re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", (ROOT / "README.md").read_text("utf-8"))
    assert ("docs/index.md", "") in links
    for path, anchor in links:
        assert (ROOT / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", (ROOT / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
