import numpy as np
import pytest

import baracuda as bc
from baracuda import errors

distributed = pytest.importorskip("distributed")


def total(comm, scale):
    return comm.all_reduce(bc.arange(3, device=comm.device) * scale + comm.rank).tolist()


def in_a_task(team, value):
    return team.communicator.all_gather(value).tolist()


def fail_on_rank_one(comm):
    if comm.rank == 1:
        raise FileNotFoundError("its own fault")
    comm.barrier()


def test_a_team_of_workers():
    addresses = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=3, threads_per_worker=1, processes=False, **addresses) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        with bc.comm.from_dask(client, device="cpu", timeout=10) as team:
            assert team.run(total, scale=2) == [(np.arange(3) * 6 + 3).tolist()] * 3
            tasks = [
                client.submit(in_a_task, team, 10 + rank, workers=[each]) for rank, each in enumerate(team.workers)
            ]
            assert client.gather(tasks) == [[10, 11, 12]] * 3
            with pytest.raises(errors.ArgumentError, match="only a task"):
                team.communicator.barrier()
            with pytest.raises(FileNotFoundError, match="its own fault"):
                team.run(fail_on_rank_one)
            with pytest.raises(errors.CommError):
                team.run(total, 1)
        with pytest.raises(errors.ClosedError):
            team.run(total, 1)

        with pytest.raises(errors.ArgumentError, match="each once"):
            bc.comm.from_dask(client, team.workers[:1] * 2)
        with bc.comm.from_dask(client, team.workers[:0:-1], device="cpu", timeout=10) as pair:
            assert pair.run(lambda comm: (comm.rank, comm.size)) == [(0, 2), (1, 2)]
            client.retire_workers([pair.workers[0]], close_workers=True)
            with pytest.raises(errors.CommError, match="has left the cluster"):
                pair.run(total, 1)
