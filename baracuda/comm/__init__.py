"""Collectives between ranks: by NCCL on GPUs, and by MPI or sockets on the CPU."""

from baracuda.comm._calls import group
from baracuda.comm._communicator import Communicator, Registration
from baracuda.comm._dask import Team, from_dask
from baracuda.comm._starting import from_devices, from_env, from_mpi, init, unique_id

__all__ = [
    "Communicator",
    "Registration",
    "Team",
    "from_dask",
    "from_devices",
    "from_env",
    "from_mpi",
    "group",
    "init",
    "unique_id",
]
