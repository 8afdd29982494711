"""Many reads or writes, of one file or many, in one call."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from typing import Any

from baracuda._array.file_transfer import check_method, move
from baracuda._backends.ports import port_of
from baracuda._routines.progress import Progress, ProgressLike
from baracuda._routines.replacing import replacing
from baracuda.errors import ArgumentTypeError
from baracuda.io._buffers import Transfer, check_request
from baracuda.io._file import CuFile

_OPEN_FILES = 64  # at a time. Each may take two descriptors, and a process often has only 256 or 1,024


def read_batch(requests: Iterable[Sequence[Any]], *, method: str = "auto", progress: ProgressLike = None) -> list[int]:
    """Do the ``CuFile.read`` of each ``(file, buf)`` or ``(file, buf, file_offset)``, and return their counts.

    A file is a ``CuFile`` or a path. The reads run in any order.
    """
    return _run(requests, True, method, progress)


def write_batch(requests: Iterable[Sequence[Any]], *, method: str = "auto") -> list[int]:
    """Do the ``CuFile.write`` of each ``(file, buf)`` or ``(file, buf, file_offset)``, and return their counts.

    A path gets a new file, which takes an old one's place only when it is complete. The writes run in any order.
    """
    return _run(requests, False, method, False)


def _run(requests: Iterable[Sequence[Any]], reading: bool, method: str, progress: ProgressLike) -> list[int]:
    check_method(method)
    checked = [_checked(each, reading) for each in requests]
    by_file: dict[Any, list[int]] = {}
    for index, (file, _, _) in enumerate(checked):
        # Two spellings of one path must not each replace it.
        by_file.setdefault(file if reading or isinstance(file, CuFile) else os.path.realpath(file), []).append(index)
    groups, counts = list(by_file.values()), [0] * len(checked)
    with Progress(progress, sum(array.nbytes for _, array, _ in checked), "batch") as shown:
        for first in range(0, len(groups), _OPEN_FILES):
            with contextlib.ExitStack() as stack:
                transfers: dict[int, Transfer] = {}
                for group in groups[first : first + _OPEN_FILES]:
                    transfers |= zip(group, _open(stack, [checked[each] for each in group], reading), strict=True)
                moved = move([each.request for each in transfers.values()], reading, method, shown.advance)
                for (index, transfer), count in zip(transfers.items(), moved, strict=True):
                    transfer.finish()
                    counts[index] = count
    return counts


def _checked(request: Any, reading: bool) -> tuple[Any, Any, int]:
    if not isinstance(request, tuple | list) or len(request) not in (2, 3):
        raise ArgumentTypeError("each request must be (file, buf) or (file, buf, file_offset)")
    file, buf, offset = (*request, 0)[:3]
    if not isinstance(file, CuFile | str | bytes | os.PathLike):
        raise ArgumentTypeError(f"a request begins with a CuFile or a path, not {type(file).__name__}")
    array, _, offset, _ = check_request(buf, reading, None, offset, 0)
    return file if isinstance(file, CuFile) else os.fsdecode(file), array, offset


def _open(stack: contextlib.ExitStack, requests: list[tuple[Any, Any, int]], reading: bool) -> list[Transfer]:
    """Open the one file of these requests."""
    file = requests[0][0]
    if isinstance(file, CuFile):
        stack.enter_context(file._using(reading))
        file._drain()
        return [file._transfer(reading, array, None, offset) for _, array, offset in requests]
    stream = stack.enter_context(open(file, "rb", buffering=0) if reading else replacing(file))  # noqa: SIM115
    port = stack.enter_context(port_of(stream))
    return [Transfer(port, array, reading, None, offset) for _, array, offset in requests]
