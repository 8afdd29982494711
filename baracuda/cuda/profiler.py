"""Telling Nsight which part of a program to collect.

Run under ``nsys profile --capture-range=cudaProfilerApi`` or ``ncu --profile-from-start off``. With no tool attached,
these only launch the pending array operations.
"""

import contextlib
from collections.abc import Iterator

from baracuda._driver.status import check
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike

__all__ = ["collecting", "start", "stop"]


def start(device: DeviceLike = None) -> None:
    """Begin collecting, after the array operations that are pending."""
    check(_ordering.issue(Device(device).ordinal).cuda.cuProfilerStart(), "starting the profiler")


def stop(device: DeviceLike = None) -> None:
    """End collecting, after the array operations that are pending."""
    check(_ordering.issue(Device(device).ordinal).cuda.cuProfilerStop(), "stopping the profiler")


@contextlib.contextmanager
def collecting(device: DeviceLike = None) -> Iterator[None]:
    """Collect during a ``with`` block."""
    device = Device(device)
    start(device)
    try:
        yield
    finally:
        stop(device)
