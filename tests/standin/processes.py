"""Running ``python`` and ``baracuda run`` in processes of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent


def python(*arguments, cwd=None, stdin="", **variables):
    path = os.pathsep.join(filter(None, (str(ROOT), variables.pop("path", None), os.environ.get("PYTHONPATH"))))
    # Each kernel would take the CPU a third of a second to compile.
    environment = {**os.environ, "PYTHONPATH": path, "BARACUDA_CPU_JIT": "never", **variables}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, input=stdin, capture_output=True, text=True, timeout=300)


def baracuda_run(*arguments, **options):
    return python("-m", "baracuda", "run", *arguments, **options)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
