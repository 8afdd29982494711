"""Runs the notebooks, each in a kernel of its own. Their cells assert their own results."""

import importlib.util
import json
import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def sources(path, kind):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == kind)


def execute(path, device, folder):
    """Return the notebook with its outputs. The kernel is this Python, and listens on the loopback address."""
    import nbclient
    import nbformat
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), ip="127.0.0.1")
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    environment |= {"BARACUDA_DEVICE": device, "IPYTHONDIR": str(folder)}
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    client = nbclient.NotebookClient(notebook, manager, timeout=600, startup_timeout=180)
    return client.execute(cwd=str(folder), env=environment, cleanup_kc=True)


@each_notebook
def test_notebook_runs(path, device, tmp_path):
    imported = re.findall(r"^(?:import|from) (\w+)", sources(path, "code"), re.MULTILINE)
    for name in ("nbclient", "ipykernel", *imported):
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"needs {name}")
    outputs = [output for cell in execute(path, device, tmp_path).cells for output in cell.get("outputs", ())]
    assert {"image/png", "text/html"} <= {kind for output in outputs for kind in output.get("data", ())}
    warnings = [output.text for output in outputs if output.get("name") == "stderr"]
    assert not [text for text in warnings if "baracuda" in text.lower() or "Traceback" in text]


@each_notebook
def test_notebook_is_stored_without_outputs_and_its_links_lead_somewhere(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    assert not [cell for cell in cells if cell.get("outputs") or cell.get("execution_count")]
    links = re.findall(r"\]\((?!https:)([^)#]+)", sources(path, "markdown"))
    assert not [link for link in links if not (path.parent / link).exists()]
