import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_workload_of_each_group_agrees_with_numpy():
    """The whole set takes minutes, so it is left to ``run.py --check-only``."""
    names = ["sum_axis1", "matmul_f64_t", "softmax", "power_iteration"]
    command = [sys.executable, "-m", "tests.benchmarks.run", "--libs", "baracuda", "--check-only", "--only", *names]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "4 of 4 workloads agree" in done.stdout
