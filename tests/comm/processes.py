"""Starts real processes, on loopback, and leaves none behind."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from tests.comm.rank import TIME_LIMIT

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_all(folder, commands, device):
    """Run each pair of a command and its variables at once. Return their exit codes, and all that they printed."""
    path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    common = os.environ | {"PYTHONPATH": path, "BARACUDA_DEVICE": device, "BARACUDA_CPU_JIT": "never"}
    common |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_DEBUG": "WARN"}
    started = []
    with (folder / "output").open("w+") as output:
        try:
            for command, variables in commands:
                options = {"env": common | variables, "stdout": output, "stderr": output, "stdin": subprocess.DEVNULL}
                started.append(subprocess.Popen(command, cwd=ROOT, start_new_session=True, **options))
            with contextlib.suppress(subprocess.TimeoutExpired):
                for process in started:
                    process.wait(TIME_LIMIT + 5)
        finally:
            for process in started:
                if process.poll() is None:
                    process.terminate()  # a launcher passes this on to its ranks
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(2)
                    if process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)
        codes = [process.wait() for process in started]
    return codes, (folder / "output").read_text()


def by_environment(arguments, size, ranks=None):
    """Return the commands of ranks that no launcher starts. NCCL takes them for machines, so they can share a GPU."""
    variables = {"WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return [
        ([sys.executable, *arguments], variables | {"RANK": str(rank), "NCCL_HOSTID": f"rank{rank}"})
        for rank in (range(size) if ranks is None else ranks)
    ]


def rank_program(folder, checks):
    return ["-m", "tests.comm.rank", str(folder), *[each.__name__ for each in checks]]


def assert_passed(folder, checks, ranks, output):
    missing = [f"{rank} {each.__name__}" for each in checks for rank in ranks]
    assert not [each for each in missing if not (folder / each).exists()], output
