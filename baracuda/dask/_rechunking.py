"""Keeps the pieces of a peer-to-peer rechunk on the host. Importing this installs it.

``distributed`` needs them to have the buffer protocol, and on their way to sockets and files holds gigabytes of them
where nothing can spill. So each chunk is downloaded and then cut up, and each new one is joined and then uploaded.
"""

from typing import Any

import numpy as np
from distributed.shuffle import _rechunk

from baracuda._array.core import DeviceArray
from baracuda._array.transfer import upload
from baracuda._engine.devices import get_engine
from baracuda.dask._host_copy import destination

_cut: Any = _rechunk.ArrayRechunkRun._shard_partition
_join = _rechunk.convert_chunk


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


def _cut_on_host(run: Any, data: Any, partition_id: Any) -> Any:
    if not isinstance(data, DeviceArray):
        return _cut(run, data, partition_id)
    device = None if data._layout.engine is get_engine() else data.device
    return {
        worker: (source, [(chunk, (place, _piece(host, device))) for chunk, (place, host) in pieces])
        for worker, (source, pieces) in _cut(run, data.get(), partition_id).items()
    }


def _join_on_host(shards: Any) -> Any:
    ours = next((piece for group in shards for _, piece in group if type(piece) is _Piece), None)
    if ours is None:
        return _join(shards)
    hosts = [[(place, piece.host if type(piece) is _Piece else piece) for place, piece in group] for group in shards]
    return upload(_join(hosts), destination(ours.home))


_rechunk.ArrayRechunkRun._shard_partition = _cut_on_host  # type: ignore[assignment, method-assign]
_rechunk.convert_chunk = _join_on_host
