"""Run the benchmarks, and rewrite the tables and the chart of ``docs/performance.md`` and the README.

    python -m tests.benchmarks.report              # on a GPU, with PyTorch, CuPy and JAX installed
    python -m tests.benchmarks.report cpu          # the CPU's figures; other names retake other sections
    python -m tests.benchmarks.report --render     # only rewrite, from docs/performance.json

Each section runs alone, in a process of its own. One that fails keeps its old figures, and the exit status says so.
"""

import argparse
import importlib
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks import pages, programs, workloads
from tests.benchmarks.rows import Row

HERE = Path(__file__).parent
# XLA cannot run the first, and takes minutes to compile the second. On single operations its fixed cost rules it out.
_NOT_FOR_JAX = [
    "heat",
    "nearest_centre",
    *(name for name, each in workloads.WORKLOADS.items() if each.group != "program"),
]
# Sections that run.py times: the module of workloads, and the libraries.
SUITES = {
    "yardstick": (workloads, ["baracuda", "cupy", "torch", "jax-jit"]),
    "applications": (programs, ["baracuda", "cupy"]),
    "cpu": (workloads, ["baracuda", "numpy"]),
}
# Sections that are modules with ``rows()``.
MODULES = ["sweep", "latency", "scaling", "first_runs", "transfers", "graphs", "launches", "kernels"]
MODULES += ["photographs", "ndimage", "interpolation", "files", "compression", "out_of_core"]
_WARMING_PARTS = 6


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], cwd=pages.ROOT, **options).returncode


def run_suite(name, libraries, *arguments, **options):
    script = [HERE / "run.py", "--workloads", SUITES[name][0].__file__, "--libs", *libraries, *arguments]
    skipped = ["--skip", *(f"jax-jit:{each}" for each in _NOT_FOR_JAX)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(pages.ROOT), os.environ.get("PYTHONPATH", "")])}
    return python(*script, *skipped, *["--cpu"] * (name == "cpu"), env=environment, **options)


def warm(sections):
    """Fill Baracuda's and CuPy's kernel caches on all cores. No figure but those of first runs includes compiling."""

    def one(name, part):
        quiet = {"stdout": subprocess.DEVNULL}
        if name in SUITES:
            share = list(SUITES[name][0].WORKLOADS)[part::_WARMING_PARTS]
            run_suite(name, ["baracuda", "cupy"], "--repeats", "1", "--only", *share, **quiet)
        else:
            python("-c", f"from tests.benchmarks.{name} import warm; warm({part}, {_WARMING_PARTS})", **quiet)

    names = [
        name
        for name in ("applications", "sweep", "scaling", "yardstick", "ndimage", "interpolation")
        if name in sections
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda job: one(*job), [(name, part) for name in names for part in range(_WARMING_PARTS)]))


def measure(name, file):
    """Return a section's rows, or None if it failed."""
    if name in MODULES:
        failed = python("-m", __spec__.name, name, "--rows-to", file)
        return None if failed else json.loads(file.read_text())
    if run_suite(name, SUITES[name][1], "--json", file):
        return None
    return [
        Row(each["name"], "ms", each["ms"], None, each["floor_ms"]) for each in json.loads(file.read_text())["rows"]
    ]


def write_rows(name, file):
    rows = []
    for row in importlib.import_module(f"tests.benchmarks.{name}").rows():
        print(row, flush=True)
        rows.append(row)
    file.write_text(json.dumps(rows))


def machine(gpu):
    """Describe the hardware and the software."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    host = f"{os.cpu_count()} cores of an {named[1] if named else platform.machine()}"
    software = [f"Python {platform.python_version()}", f"NumPy {importlib.metadata.version('numpy')}"]
    if not gpu:
        return f"{host}; {', '.join(software)}"
    import baracuda as bc

    # CuPy's distribution is named for its CUDA.
    versions = {
        re.sub(r"-cuda\w+$", "", each.name.lower()): each.version for each in importlib.metadata.distributions()
    }
    software += [
        f"{title} {versions.get(name)}" for name, title in (("torch", "PyTorch"), ("cupy", "CuPy"), ("jax", "JAX"))
    ]
    cuda = ".".join(map(str, bc.cuda.nvrtc_version()[:2]))
    return f"One {bc.cuda.Device().name}, with {host}; CUDA {cuda}, {', '.join(software)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"among {', '.join([*SUITES, *MODULES])}; by default all but cpu")
    parser.add_argument("--render", action="store_true", help="measure nothing")
    parser.add_argument("--rows-to", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - {*SUITES, *MODULES}:
        parser.error(f"there is no section {unknown.pop()}")
    if arguments.rows_to:
        return write_rows(*arguments.sections, arguments.rows_to)

    sections = [] if arguments.render else arguments.sections or ["yardstick", "applications", *MODULES]
    figures = json.loads(pages.FIGURES.read_text()) if pages.FIGURES.exists() else {}
    failed, start = [], time.perf_counter()
    warm(sections)
    for name in sections:
        print(f"== {name}, at {time.perf_counter() - start:.0f} s", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            rows = measure(name, Path(folder) / "rows.json")
        if rows is None:
            failed.append(name)
        else:
            figures[name] = {"machine": machine(gpu=name != "cpu"), "rows": rows}
            pages.save(figures)
    pages.rewrite()
    return f"These failed, and keep their old figures: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
