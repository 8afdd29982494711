"""Running ``python`` and ``baracuda run`` in processes of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent


def environment(path=None):
    path = os.pathsep.join(filter(None, (str(ROOT), path, os.environ.get("PYTHONPATH"))))
    # Each kernel would take the CPU a third of a second to compile, so that is done only if it is asked for.
    return {"BARACUDA_CPU_JIT": "never", **os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""}


def python(*arguments, cwd=None, stdin="", path=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment(path), input=stdin, capture_output=True, text=True, timeout=300
    )


def baracuda_run(*arguments, **options):
    return python("-m", "baracuda", "run", *arguments, **options)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
