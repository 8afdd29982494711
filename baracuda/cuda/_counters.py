"""Hardware counters for each kernel of a block, by CUPTI's range profiler."""

import contextlib
import ctypes
import difflib
from collections.abc import Iterable, Iterator
from typing import Any, Self

from baracuda._driver.tracing import tracer
from baracuda._routines.arguments import whole_number
from baracuda.bindings import cupti_counters
from baracuda.bindings.cupti_counters import call
from baracuda.cuda import _ordering
from baracuda.cuda._device import Device, DeviceLike
from baracuda.errors import ArgumentError, ArgumentTypeError, CuptiError

_ACTION = "reading hardware counters"
_METRIC_TYPES = range(3)  # counters, ratios and throughputs
_MOST_KERNELS = 4096


def _strings(texts: list[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*[text.encode() for text in texts])


class _Catalogue:
    """What a chip can count. It needs no device."""

    def __init__(self, chip: str, availability: Any = None) -> None:
        self._kept = chip.encode(), availability
        self.handle = call(
            "cuptiProfilerHostInitialize", _ACTION, pChipName=self._kept[0], pCounterAvailabilityImage=_at(availability)
        ).pHostObject

    def close(self) -> None:
        call("cuptiProfilerHostDeinitialize", _ACTION, pHostObject=self.handle)

    def names(self, base: str | None) -> list[str]:
        bases: dict[str, int] = {}
        for sort in _METRIC_TYPES:
            found = call("cuptiProfilerHostGetBaseMetrics", _ACTION, pHostObject=self.handle, metricType=sort)
            bases |= {name.decode(): sort for name in found.ppMetricNames[: found.numMetrics]}
        if base is None:
            return sorted(bases)
        if base not in bases:
            near = difflib.get_close_matches(base, bases, 3)
            raise ArgumentError(
                f"this GPU has no metric {base!r}; {f'the nearest are {near}' if near else 'see metrics()'}"
            )
        found = call(
            "cuptiProfilerHostGetSubMetrics",
            _ACTION,
            pHostObject=self.handle,
            metricType=bases[base],
            pMetricName=base.encode(),
        )
        return [base + suffix.decode() for suffix in found.ppSubMetrics[: found.numOfSubmetrics]]

    def configuration(self, metrics: list[str]) -> Any:
        host = {"pHostObject": self.handle}
        for name in metrics:
            try:
                call("cuptiProfilerHostConfigAddMetrics", _ACTION, **host, ppMetricNames=_strings([name]), numMetrics=1)
            except CuptiError:
                forms = self.names(name.partition(".")[0])
                if name in forms:
                    raise
                nearest = difflib.get_close_matches(name, forms, 3, 0)
                raise ArgumentError(f"{name!r} is not a whole metric's name; the nearest are {nearest}") from None
        size = call("cuptiProfilerHostGetConfigImageSize", _ACTION, **host).configImageSize
        image = ctypes.create_string_buffer(size)
        call("cuptiProfilerHostGetConfigImage", _ACTION, **host, configImageSize=size, pConfigImage=_at(image))
        return image

    def evaluate(self, data: Any, metrics: list[str]) -> list[dict[str, float]]:
        image = {"pCounterDataImage": _at(data), "counterDataImageSize": len(data)}
        values = (ctypes.c_double * len(metrics))()
        wanted = {"ppMetricNames": _strings(metrics), "numMetrics": len(metrics), "pMetricValues": values}
        kernels = []
        for index in range(call("cuptiRangeProfilerGetCounterDataInfo", _ACTION, **image).numTotalRanges):
            call(
                "cuptiProfilerHostEvaluateToGpuValues",
                _ACTION,
                pHostObject=self.handle,
                rangeIndex=index,
                **image,
                **wanted,
            )
            kernels.append(dict(zip(metrics, values, strict=True)))
        return kernels


def _at(buffer: Any) -> int | None:
    return None if buffer is None else ctypes.addressof(buffer)


@contextlib.contextmanager
def _catalogue(device: Device) -> Iterator[_Catalogue]:
    context = int(_ordering.activate(device.ordinal).handle)
    with tracer.subscribed():
        call("cuptiProfilerInitialize", _ACTION)
        try:
            chip = call("cuptiDeviceGetChipName", _ACTION, deviceIndex=device.ordinal).pChipName.decode()
            size = call("cuptiProfilerGetCounterAvailability", _ACTION, ctx=context).counterAvailabilityImageSize
            availability = ctypes.create_string_buffer(size)
            call(
                "cuptiProfilerGetCounterAvailability",
                _ACTION,
                ctx=context,
                counterAvailabilityImageSize=size,
                pCounterAvailabilityImage=_at(availability),
            )
            with contextlib.closing(_Catalogue(chip, availability)) as catalogue:
                yield catalogue
        finally:
            call("cuptiProfilerDeInitialize", _ACTION)


def metrics(base: str | None = None, device: DeviceLike = None) -> list[str]:
    """Return the device's base metrics, such as "dram__bytes_read"; or one's whole names, such as that with ".sum"."""
    with _catalogue(Device(device)) as catalogue:
        return catalogue.names(base)


class Counters:
    """Reads metrics, named as in Nsight Compute, for each kernel that a device runs during a ``with`` block.

    Kernels run one at a time. If the metrics take several passes, CUPTI runs each kernel again with memory restored.

    Attributes:
        kernels: For each kernel in order, the metrics' values by name, once the block has ended.
        dropped: How many kernels came after the first ``max_kernels``.
    """

    def __init__(self, metrics: Iterable[str] | str, *, device: DeviceLike = None, max_kernels: int = 64) -> None:
        names = [metrics] if isinstance(metrics, str) or not isinstance(metrics, Iterable) else list(metrics)
        if not all(isinstance(name, str) for name in names):
            raise ArgumentTypeError(f"metrics are named by strings, not by {names!r}")
        if not names or any("\0" in name for name in names):
            raise ArgumentError(f"name at least one metric, such as 'dram__bytes_read.sum', not {names!r}")
        self._metrics = list(dict.fromkeys(names))
        self._most = whole_number(max_kernels, "max_kernels", 1, _MOST_KERNELS)
        self.device = Device(device)
        self.kernels: list[dict[str, float]] = []
        self.dropped = 0
        self._block: Any = None

    def __enter__(self) -> Self:
        if self._block is not None:
            raise ArgumentError("these Counters are open already")
        block = self._counting()
        block.__enter__()
        self._block = block
        return self

    def __exit__(self, *exception: Any) -> None:
        block, self._block = self._block, None
        block.__exit__(*exception)

    @contextlib.contextmanager
    def _counting(self) -> Iterator[None]:
        self.device.synchronize()
        with _catalogue(self.device) as catalogue, contextlib.ExitStack() as stack:
            configuration = catalogue.configuration(self._metrics)
            context = int(_ordering.activate(self.device.ordinal).handle)
            profiler = {
                "pRangeProfilerObject": call("cuptiRangeProfilerEnable", _ACTION, ctx=context).pRangeProfilerObject
            }
            stack.callback(call, "cuptiRangeProfilerDisable", _ACTION, **profiler)
            data = self._configure(profiler, configuration)
            call("cuptiRangeProfilerStart", _ACTION, **profiler)
            try:
                yield
                self.device.synchronize()
            finally:
                _ordering.activate(self.device.ordinal)
                call("cuptiRangeProfilerStop", _ACTION, **profiler)
            self.dropped = call("cuptiRangeProfilerDecodeData", _ACTION, **profiler).numOfRangeDropped
            self.kernels = catalogue.evaluate(data, self._metrics)

    def _configure(self, profiler: dict[str, Any], configuration: Any) -> Any:
        """Return the memory into which the counts will be decoded."""
        size = call(
            "cuptiRangeProfilerGetCounterDataSize",
            _ACTION,
            **profiler,
            pMetricNames=_strings(self._metrics),
            numMetrics=len(self._metrics),
            maxNumOfRanges=self._most,
            maxNumRangeTreeNodes=self._most,
        ).counterDataSize
        data = ctypes.create_string_buffer(size)
        call(
            "cuptiRangeProfilerCounterDataImageInitialize",
            _ACTION,
            **profiler,
            counterDataSize=size,
            pCounterData=_at(data),
        )
        call(
            "cuptiRangeProfilerSetConfig",
            _ACTION,
            **profiler,
            configSize=len(configuration),
            pConfig=_at(configuration),
            counterDataImageSize=size,
            pCounterDataImage=_at(data),
            range=cupti_counters.AUTO_RANGE,
            replayMode=cupti_counters.KERNEL_REPLAY,
            maxRangesPerPass=self._most,
            numNestingLevels=1,
            minNestingLevel=1,
            targetNestingLevel=1,
        )
        return data
