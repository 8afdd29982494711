"""Keeps the pieces of a peer-to-peer rechunk on the host. Importing this installs it.

``distributed`` needs them to have the buffer protocol, and on their way to sockets and files holds gigabytes of them
where nothing can spill. So each chunk is downloaded and then cut up, and each new one is joined and then uploaded.
"""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.transfer import upload
from baracuda._engine.devices import get_engine
from baracuda.dask._containers import find
from baracuda.dask._host_copy import destination
from baracuda.dask._patching import divert

_THEIRS = "distributed.shuffle._rechunk"


class _Piece(np.ndarray):
    """The bytes of ``host``, a part of a chunk that was on the device ``home``, or on its worker's default one."""

    host: np.ndarray
    home: str | None

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _piece, (self.host, self.home)


def _piece(host: np.ndarray, home: str | None) -> _Piece:
    host = np.ascontiguousarray(host)
    piece = host.reshape(-1).view(np.uint8).view(_Piece)
    piece.host, piece.home = host, home
    return piece


def _cut_on_host(cut: Any, run: Any, data: DeviceArray, partition_id: Any) -> Any:
    device = None if data._layout.engine is get_engine() else data.device
    return {
        worker: (source, [(chunk, (place, _piece(host, device))) for chunk, (place, host) in pieces])
        for worker, (source, pieces) in cut(run, data.get(), partition_id).items()
    }


def _join_on_host(join: Any, shards: Any) -> Any:
    ours = next(piece for group in shards for _, piece in group if type(piece) is _Piece)
    hosts = [[(place, piece.host if type(piece) is _Piece else piece) for place, piece in group] for group in shards]
    return upload(join(hosts), destination(ours.home))


divert(_THEIRS, "ArrayRechunkRun._shard_partition", lambda value: isinstance(value, DeviceArray), _cut_on_host)
divert(_THEIRS, "convert_chunk", lambda value: bool(find(value, _Piece)), _join_on_host)
