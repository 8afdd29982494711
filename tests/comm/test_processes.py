"""Ranks that are real processes: NCCL's on the GPU, and MPI's or sockets' on the CPU."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from baracuda.bindings import nccl
from baracuda.errors import UnavailableError
from tests.comm import checks
from tests.comm.processes import assert_passed, by_environment, free_port, rank_program, run_all

# The agent's store would listen on every interface. It shares one that is already on its port, so this makes that.
TORCHRUN = """
import socket, sys
from torch.distributed import TCPStore, run
port = int(sys.argv[1])
listener = socket.create_server(("127.0.0.1", port))
store = TCPStore("127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
run.main(["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", *sys.argv[2:]])
"""
UNDER_TORCHRUN = """
import os, sys
os.environ["NCCL_HOSTID"] = os.environ["RANK"]
import baracuda as bc
assert os.environ["TORCHELASTIC_USE_AGENT_STORE"] == "True"
for meeting in range(2):
    with bc.comm.init(timeout=20) as comm:
        assert comm.all_gather(comm.rank + meeting).tolist() == [meeting, meeting + 1]
assert "torch" not in sys.modules
"""
UNDER_DASK = """
import os, signal, time, distributed, pytest, baracuda as bc

def total(comm, dying=None):
    if comm.rank == dying:
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGKILL)
    comm.timeout = 20 if dying is None else 2
    return comm.all_reduce(bc.arange(3) + comm.rank).tolist()

if __name__ == "__main__":
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **addresses) as cluster, distributed.Client(cluster) as client:
        client.run(lambda: os.environ.update(NCCL_HOSTID=str(os.getpid())))
        with bc.comm.from_dask(client, timeout=20) as team:
            assert team.run(total) == [[1, 3, 5]] * 2
            with pytest.raises(bc.errors.CommError, match="was lost"):
                team.run(total, dying=1)
"""
ABSENT = """
import faulthandler, pytest, baracuda as bc
faulthandler.dump_traceback_later(25, exit=True)
with pytest.raises(bc.errors.CommTimeoutError, match="start-up"):
    bc.comm.from_env(timeout=1)
assert bc.arange(4).sum() == 6
"""
# Rank 0 ends with a send that it never waits for, and then a collective that rank 1 never joins.
LEFT_RUNNING = """
import faulthandler, time, baracuda as bc
faulthandler.dump_traceback_later(30, exit=True)
sound, doomed = (bc.comm.from_env(timeout=20, check=check) for check in (False, True))
x = bc.arange(1 << 20)
assert sound.all_reduce(x)[5] == 10 == doomed.all_reduce(x)[5]
sound.send_recv(x, 1 - sound.rank, 1 - sound.rank).get()
if sound.rank == 0:
    sound.send(x + 1, 1)
    doomed.timeout = 1
    doomed.all_reduce(x)
else:
    time.sleep(0.5)
    assert (sound.recv(bc.empty_like(x), 0) == x + 1).all()
    time.sleep(2)
"""


@pytest.fixture
def gpu():
    try:
        nccl.library()
    except UnavailableError:
        pytest.skip("NCCL is not installed")
    return "cuda"


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def real_device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture
def mpiexec(monkeypatch):
    """The start of a command for MPICH or Open MPI, on loopback."""
    found = shutil.which("mpiexec", path=os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"])))
    if found is None or importlib.util.find_spec("mpi4py") is None:
        pytest.skip("needs mpi4py and mpiexec")
    version = subprocess.run([found, "--version"], capture_output=True, text=True, timeout=20).stdout
    if "HYDRA" in version:
        return [found, "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"]
    if "open-mpi" not in version:
        pytest.skip("needs MPICH or Open MPI")
    for name, value in {"pml": "ob1", "btl": "self,vader", "oob_tcp_if_include": "lo"}.items():
        monkeypatch.setenv(f"OMPI_MCA_{name}", value)
    return [found, "--oversubscribe", "--allow-run-as-root", "--bind-to", "none"]


@pytest.mark.gpu
@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("chosen", [checks.SOUND[1:2], checks.SOUND[:1] + checks.SOUND[2:]], ids=["dtypes", "calls"])
def test_collectives_match_numpy_on_a_gpu(gpu, size, chosen, tmp_path):
    codes, output = run_all(tmp_path, by_environment(rank_program(tmp_path, chosen), size), gpu)
    assert_passed(tmp_path, chosen, range(size), output)
    assert codes == [0] * size, output


@pytest.mark.gpu
@pytest.mark.parametrize(("size", "chosen"), [(2, checks.FAILING), (3, ())], ids=["2", "3"])
def test_failures_and_a_death_raise_on_a_gpu(gpu, size, chosen, tmp_path):
    program = rank_program(tmp_path, (*chosen, checks.check_death))
    codes, output = run_all(tmp_path, by_environment(program, size), gpu)
    assert_passed(tmp_path, (*chosen, checks.check_death), range(size - 1), output)
    assert_passed(tmp_path, chosen, [size - 1], output)
    assert codes == [0] * (size - 1) + [-signal.SIGKILL], output


@pytest.mark.gpu
def test_an_absent_rank_is_an_error_at_start_up_on_a_gpu(gpu, tmp_path):
    codes, output = run_all(tmp_path, by_environment(["-c", ABSENT], 2, ranks=[0]), gpu)
    assert codes == [0], output


@pytest.mark.gpu
def test_a_process_sends_what_it_left_and_aborts_what_hangs_before_it_ends(gpu, tmp_path):
    codes, output = run_all(tmp_path, by_environment(["-c", LEFT_RUNNING], 2), gpu)
    assert codes == [0, 0], output
    assert "baracuda.comm: rank 0 of 2 gave up on all_reduce" in output


def test_collectives_match_numpy_under_mpiexec(mpiexec, tmp_path):
    command = [*mpiexec, "-n", "3", sys.executable, *rank_program(tmp_path, checks.SOUND)]
    codes, output = run_all(tmp_path, [(command, {})], "cpu")
    assert_passed(tmp_path, checks.SOUND, range(3), output)
    assert codes == [0], output


@pytest.mark.gpu
def test_mpi_starts_ranks_on_a_gpu(gpu, mpiexec, tmp_path):
    chosen = [checks.check_every_collective]
    command = [*mpiexec, "-n", "2", sys.executable, *rank_program(tmp_path, chosen)]
    codes, output = run_all(tmp_path, [(command, {})], gpu)
    assert_passed(tmp_path, chosen, range(2), output)
    assert codes == [0], output


def test_failures_and_a_death_raise_under_mpiexec(mpiexec, tmp_path):
    chosen = (checks.check_every_collective, *checks.FAILING, checks.check_death)
    program = rank_program(tmp_path, chosen)
    # mpiexec would kill the survivor at once. A shell keeps the death from it until that rank has seen it for itself.
    shell = ["sh", "-c", '"$@" || until [ -e "$0" ]; do sleep 0.1; done', str(tmp_path / "0 check_death")]
    command = [*mpiexec, "-n", "2", *shell, sys.executable, *program]
    _, output = run_all(tmp_path, [(command, {})], "cpu")
    assert_passed(tmp_path, chosen, [0], output)
    assert_passed(tmp_path, chosen[:-1], [1], output)
    assert "Timeout" not in output  # faulthandler's word for a process that would not end


def test_ranks_meet_by_the_environment_and_a_death_raises(tmp_path):
    chosen = (checks.check_every_collective, checks.check_death)
    codes, output = run_all(tmp_path, by_environment(rank_program(tmp_path, chosen), 3), "cpu")
    assert_passed(tmp_path, chosen, [0, 1], output)
    assert codes == [0, 0, -signal.SIGKILL], output


def test_ranks_meet_at_the_store_of_torchruns_agent(real_device, tmp_path):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs PyTorch")
    (script := tmp_path / "program.py").write_text(UNDER_TORCHRUN)
    command = [sys.executable, "-c", TORCHRUN, str(free_port()), str(script)]
    codes, output = run_all(tmp_path, [(command, {})], real_device)
    assert codes == [0], output


@pytest.mark.gpu
def test_dask_workers_are_ranks_on_a_gpu(gpu, tmp_path):
    pytest.importorskip("distributed")
    (script := tmp_path / "program.py").write_text(UNDER_DASK)
    codes, output = run_all(tmp_path, [([sys.executable, str(script)], {})], gpu)
    assert codes == [0], output
