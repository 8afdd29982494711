"""Processes that share one cold kernel cache while some are killed, entries are damaged, and disks are full.

    python -m tests.stress.cache cpu [--processes 8] [--kernels 12] [--rounds 3] [--seed 0]

The device is "cpu", "cuda", or "nvrtc", which compiles for a GPU and runs nothing. Every process that is left alive
must get the right answers, and so must one that comes after them.
"""

import argparse
import contextlib
import os
import random
import resource
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

_NOBODY = 65534
_ROOT = Path(__file__).parents[2]
_OPERATIONS = "add", "subtract", "multiply", "maximum", "minimum", "bitwise_xor"
_DTYPES = "i4", "i8", "i2", "u4"


def _work(device, kernels, seed, trouble):
    """In a child: use each kernel, in an order of its own, and print how many had to be compiled."""
    import numpy as np

    import baracuda as bc
    from baracuda._driver import images, nvrtc

    warnings.simplefilter("ignore")
    numbers, host = random.Random(seed).sample(range(kernels), kernels), np.arange(1 << 20) % 1000
    with bc.profile() as profile:
        for turn, number in enumerate(numbers):
            if turn == (trouble.endswith("later") and kernels > 1):
                _begin(trouble.removesuffix(" later"), random.Random(seed))
            if device == "nvrtc":
                source = f'extern "C" __global__ void kernel_{number}_(int* x) {{ *x = {number}; }}'
                image = nvrtc.compile_cubin(source, "sm_80")
                assert images.kind_of(image) == "cubin" and f"kernel_{number}_".encode() in image
                continue
            name, values = _OPERATIONS[number % len(_OPERATIONS)], host.astype(_DTYPES[number // len(_OPERATIONS) % 4])
            x = bc.asarray(values, device=device)
            getattr(bc, name)(x, x >> 1, out=x)  # in place, so that a failure would lose the array
            np.testing.assert_array_equal(x.get(), getattr(np, name)(values, values >> 1))
    print(profile.compiles)


def _begin(trouble, rng):
    from baracuda import _disk_cache

    if trouble == "small files":
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    elif trouble == "unprivileged":
        os.setgid(_NOBODY)
        os.setuid(_NOBODY)
    elif trouble == "killed writing":
        # The kernel ends the process in the middle of the write that passes the limit, with no clean-up.
        write, fatal = _disk_cache._write_atomically, rng.randrange(2)

        def write_or_die(path, content):
            nonlocal fatal
            if (fatal := fatal - 1) < 0:
                signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (rng.randrange(len(content)),) * 2)
            write(path, content)

        _disk_cache._write_atomically = write_or_die


class Trial:
    """A cache and a temporary folder, and the processes that use them."""

    def __init__(self, folder, device, kernels, rng):
        self.cache, self.temporary = Path(folder, "cache"), Path(folder, "temporary")
        self.temporary.mkdir()
        self._arguments, self._rng = [device, str(kernels)], rng

    def start(self, trouble="none"):
        settings = {"BARACUDA_CACHE_DIR": str(self.cache), "TMPDIR": str(self.temporary), "BARACUDA_CPU_JIT": "auto"}
        command = [
            sys.executable,
            "-B",
            "-m",
            __spec__.name,
            "--work",
            *self._arguments,
            str(self._rng.random()),
            trouble,
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=_ROOT, env=os.environ | settings, **pipes)

    def finish(self, process):
        """Return how many kernels it compiled."""
        output = process.communicate()[0]
        assert process.returncode == 0, f"status {process.returncode}: {output[-1500:]}"
        return int(output.split()[-1])

    def entries(self):
        return sorted(self.cache.glob("*.bckernel"))

    def assert_recovers(self):
        self.finish(self.start())
        assert self.finish(self.start()) == 0, "a warm cache still compiles"
        modes = {stat.S_IMODE(each.stat().st_mode) for each in self.cache.iterdir()}
        assert (stat.S_IMODE(self.cache.stat().st_mode), modes) == (0o700, {0o600})


def killing(trial, processes, rng):
    """A third die within a write, a third by SIGKILL as entries appear, and the rest must not notice."""
    dying = [trial.start("killed writing") for _ in range(max(1, processes // 3))]
    victims = [trial.start() for _ in range(processes // 3)]
    survivors = [trial.start() for _ in range(processes - len(dying) - len(victims))]
    for victim in victims:
        wanted = len(trial.entries()) + rng.randrange(1, 3)
        while len(trial.entries()) < wanted and victim.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                victim.wait(0.005)
        victim.kill()
    for process in survivors:
        trial.finish(process)
    for process in dying + victims:
        output = process.communicate()[0]
        assert process.returncode in (0, -signal.SIGKILL, -signal.SIGXFSZ), output[-1500:]
    trial.assert_recovers()
    killed, halves = sum(each.returncode != 0 for each in dying + victims), len(list(trial.cache.glob("*.partial")))
    return f"{killed} killed, {halves} half-written files"


def damage(trial, processes, rng):
    trial.finish(trial.start())
    entries = trial.entries()
    contents = [each.read_bytes() for each in entries]
    for number, (entry, content) in enumerate(zip(entries, contents, strict=True)):
        place = rng.randrange(len(content))
        flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        entry.write_bytes(
            [content[:place], flipped, b"", contents[number - 1][::-1], contents[number - 1] * 2][number % 5]
        )
    running = [trial.start() for _ in range(processes)]
    assert sum(map(trial.finish, running)) > 0
    trial.assert_recovers()
    return f"{len(entries)} entries"


def deleting(trial, processes, rng):
    running, times = [trial.start() for _ in range(processes)], 0
    while any(each.poll() is None for each in running):
        with contextlib.suppress(subprocess.TimeoutExpired):
            next((each for each in running if each.poll() is None), running[0]).wait(rng.random() / 4)
        times += bool(trial.entries())
        shutil.rmtree(trial.cache, ignore_errors=True)
    for process in running:
        trial.finish(process)
    trial.assert_recovers()
    return f"emptied {times} times"


def no_room(trial, processes, rng):
    """No file anywhere can hold a kernel: from the start, and then from when one has been compiled."""
    for trouble in "small files", "small files later":
        trial.finish(trial.start(trouble))
    assert not list(trial.cache.glob("*.partial"))
    trial.assert_recovers()
    return ""


def no_permission(trial, processes, rng):
    """The cache and the temporary folder are another user's, or read-only."""
    trial.cache.mkdir(0o500)
    trial.temporary.chmod(0o500)
    trial.finish(trial.start("unprivileged later" if os.geteuid() == 0 else "none"))
    for folder in trial.cache, trial.temporary:
        folder.chmod(0o700)
    trial.assert_recovers()
    return ""


def small_disks(trial, processes, rng):
    """Each folder in turn, and then both, is a file system that fills up, is read-only, or forbids execution."""
    trial.cache.mkdir(0o700)
    counts = []
    for options in "size=24k", "ro", "noexec":
        for folders in [trial.cache], [trial.temporary], [trial.cache, trial.temporary]:
            with contextlib.ExitStack() as mounts:
                for folder in folders:
                    if subprocess.run(
                        ["mount", "-t", "tmpfs", "-o", f"{options},mode=700", "tmpfs", folder]
                    ).returncode:
                        return "skipped, since mounting is not allowed"
                    mounts.callback(subprocess.run, ["umount", folder], check=True)
                counts.append(trial.finish(trial.start()))
    trial.assert_recovers()
    return f"compiles: {counts}"


SCENARIOS = killing, damage, deleting, no_room, no_permission, small_disks


def run(scenario, device, processes, kernels, seed):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        return scenario(Trial(folder, device, kernels, rng), processes, rng)


def main():
    if sys.argv[1:2] == ["--work"]:
        device, kernels, seed, trouble = sys.argv[2:]
        return _work(device, int(kernels), seed, trouble)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("device")
    for name, default in ("processes", 8), ("kernels", 12), ("rounds", 1), ("seed", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", nargs="+", choices=[each.__name__ for each in SCENARIOS])
    given, failures = parser.parse_args(), 0
    for seed in range(given.seed, given.seed + given.rounds):
        for scenario in (each for each in SCENARIOS if not given.only or each.__name__ in given.only):
            try:
                verdict = f"ok      {run(scenario, given.device, given.processes, given.kernels, seed)}"
            except AssertionError as error:
                verdict, failures = f"FAILED  {error}", failures + 1
            print(f"{scenario.__name__:14} seed {seed}  {verdict}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
