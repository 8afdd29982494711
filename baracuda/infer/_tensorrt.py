"""Engines on a GPU. A call is launched at once, outside the tape, since it has several results and may be refused."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank, copy
from baracuda._array.exchange import card_of
from baracuda._array.primitives import conformed
from baracuda._array.transfer import upload
from baracuda._compiler.layout import Shape, intern
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import check_fits, never_scalar
from baracuda.dtypes import UINT8, DType
from baracuda.errors import CaptureError, ShapeError, UnsupportedError
from baracuda.infer import _tensorrt_library as library
from baracuda.infer._signature import Profile, Range, Tensors
from baracuda.infer._sources import Source

_ALIGNMENT = 256  # that TensorRT needs of every address


class Runner:
    """An engine with one execution context. Its calls take turns, whichever threads and streams they come from."""

    def __init__(self, engine: Engine, source: Source, allow_host_code: bool) -> None:
        from baracuda._driver.libraries import LibraryObject

        self._trt = trt = library.library_for_driver()
        self._engine = engine
        self._card = cast(Any, card_of(engine))
        self.inputs: Tensors = {}
        self.outputs: Tensors = {}
        self._on_host: set[str] = set()
        self._allocators: dict[str, Any] = {}
        with engine.lock:
            self._begin()
            runtime = trt.Runtime(library.logger(trt))
            runtime.engine_host_code_allowed = bool(allow_host_code)
            refusal = (
                f"TensorRT {trt.__version__} could not load {source.title}. An engine must be whole, and built by the "
                "same version for this kind of GPU"
            )
            plan = self._make(lambda: runtime.deserialize_cuda_engine(source.data), refusal, library.UnreadableError)
            self._describe(plan)
            self._context = self._make(plan.create_execution_context, "TensorRT could not prepare to run the engine")
            # They must outlast the work that is queued, and go in this order.
            self._owner = LibraryObject(self._card.context)
            self._owner.own(list.clear, [runtime, plan, self._context])
            # Each call uses this array, and so waits for the one before, as the context's memory needs. It also gives
            # empty tensors an address.
            self._turn = self._blank(UINT8, (_ALIGNMENT,))

    def _begin(self) -> None:
        if self._engine.capture is not None:
            raise CaptureError("a model cannot be loaded or called while a graph is being captured")
        self._card.activate()
        library.forget_complaints()

    def _make(self, make: Any, what: str, *kind: Any) -> Any:
        made = make()
        if made is None and isinstance(library.failure(what), MemoryError):
            self._card.release_memory()  # TensorRT allocates for itself, and our cache may hold all that there is
            library.forget_complaints()
            made = make()
        if made is None:
            raise library.failure(what, *kind)
        return made

    def _describe(self, plan: Any) -> None:
        trt, numbers = self._trt, range(plan.num_optimization_profiles)
        self.profiles: list[Profile] = [{} for _ in numbers]
        for name in map(plan.get_tensor_name, range(plan.num_io_tensors)):
            is_shape = plan.is_shape_inference_io(name)
            tensor = library.describe(name, plan.get_tensor_dtype(name), plan.get_tensor_shape(name), is_shape)
            # In words, since the lean and dispatch bindings lack the enumeration.
            for words in filter(None, [plan.get_tensor_format_desc(name, number) for number in numbers]):
                if not re.match("row.major linear", words, re.IGNORECASE):
                    raise UnsupportedError(f"{name!r} must be in the LINEAR format, as an array is, not: {words}")
            is_input = plan.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            if (is_input and is_shape) or plan.get_tensor_location(name) == trt.TensorLocation.HOST:
                self._on_host.add(name)
            if not is_input:
                if hasattr(plan, "get_aliased_input_tensor") and plan.get_aliased_input_tensor(name):
                    raise UnsupportedError(f"the output {name!r} overwrites an input, and a call changes none")
                self.outputs[name] = tensor
                continue
            self.inputs[name] = tensor
            for number in numbers if is_shape or -1 in (tensor.shape or ()) else ():
                # The binding does take the arguments of these two in opposite orders.
                bounds = (
                    plan.get_tensor_profile_values(number, name)
                    if is_shape
                    else plan.get_tensor_profile_shape(name, number)
                )
                self.profiles[number][name] = Range(*map(tuple, bounds))
        if not any(self.profiles) and len(numbers) == 1:
            self.profiles = []

    def _blank(self, dtype: DType, shape: Shape) -> DeviceArray:
        return never_scalar(blank(check_fits(intern(self._engine, dtype, shape))))

    def _placed(self, name: str, value: Any) -> np.ndarray | DeviceArray:
        """Return an input where TensorRT wants it, C-contiguous and aligned."""
        if name in self._on_host:
            placed = _aligned_on_host(value.dtype, value.shape)
            placed[...] = value if isinstance(value, np.ndarray) else value.get()
            return placed
        if isinstance(value, np.ndarray):
            return upload(np.asarray(value, order="C"), self._engine)
        return conformed(value, intern(self._engine, value.dtype, value.shape), _ALIGNMENT)

    def _bind(self, tensors: Mapping[str, Any], writes: bool) -> None:
        arrays = [each for each in tensors.values() if isinstance(each, DeviceArray) and each.size]
        self._engine.expose([each._buffer for each in (*arrays, self._turn)], writes)
        for name, each in tensors.items():
            address = (
                each.ctypes.data if isinstance(each, np.ndarray) else (each if each.size else self._turn)._address()
            )
            if not self._context.set_tensor_address(name, address):
                raise library.failure(f"TensorRT refused the memory of {name!r}")

    def run(self, values: Mapping[str, np.ndarray | DeviceArray], profile: int) -> dict[str, DeviceArray]:
        from baracuda._driver.libraries import runtime_stream

        context = self._context
        with self._engine.lock:
            self._begin()
            inputs = {name: self._placed(name, each) for name, each in values.items()}
            self._engine.expose([self._turn._buffer])
            stream = self._card.stream
            if context.active_optimization_profile != profile:
                with library.refusing(f"TensorRT could not change to profile {profile}"):
                    context.set_optimization_profile_async(profile, runtime_stream(stream))
            outputs = self._prepare(inputs)
            try:
                with _counters.timed("kernel", "TensorRT engine", 0, stream):
                    done = context.execute_async_v3(runtime_stream(stream))
                _counters.report("launches")
                for name, allocator in self._allocators.items():
                    if allocator.error is not None:
                        raise allocator.error
                    if done:
                        outputs[name] = allocator.result(self.outputs[name].dtype)
            finally:
                for allocator in self._allocators.values():
                    allocator.reset(None)
            if not done:
                raise library.failure("TensorRT could not run the engine")
            if self._on_host.intersection(outputs):
                stream.synchronize()
        return {
            name: upload(outputs[name], self._engine) if name in self._on_host else outputs[name]
            for name in self.outputs
        }

    def allocate_late(self, name: str) -> None:
        """Have TensorRT ask for an output's memory, and tell its shape, while the engine runs."""
        allocator = _allocator_class(self._trt)()
        if not self._context.set_output_allocator(name, allocator):
            raise library.failure(f"TensorRT refused an allocator for {name!r}")
        self._allocators[name] = allocator

    def _prepare(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Tell the context of the inputs, and return the outputs whose shapes follow from them."""
        context = self._context
        shapes = ", ".join(f"{name!r} of shape {each.shape}" for name, each in inputs.items())
        refusal = f"the engine does not take {shapes}"
        varying = (name for name in inputs if -1 in (self.inputs[name].shape or ()))
        if not all(context.set_input_shape(name, inputs[name].shape) for name in varying):
            raise ShapeError(*library.failure(refusal).args)
        self._bind(inputs, writes=False)
        # Inferring the shapes may write the outputs that are on the host.
        outputs: dict[str, Any] = {
            name: _aligned_on_host(each.dtype, each.shape or ())
            for name, each in self.outputs.items()
            if name in self._on_host
        }
        self._bind(outputs, writes=True)
        try:
            unspecified = context.infer_shapes()
        except RuntimeError:
            raise ShapeError(*library.failure(refusal).args) from None
        if unspecified:
            raise library.failure(f"TensorRT could not work out the shapes from {unspecified}")
        for name, tensor in self.outputs.items():
            shape = tuple(context.get_tensor_shape(name))
            if name in self._allocators or name in outputs:
                continue
            if -1 in shape:
                self.allocate_late(name)
            else:
                outputs[name] = self._blank(tensor.dtype, shape)
        self._bind(outputs, writes=True)
        for allocator in self._allocators.values():
            allocator.reset(self._engine)
        return outputs


def _aligned_on_host(dtype: DType, shape: Shape) -> np.ndarray:
    memory = np.zeros(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)


@functools.cache
def _allocator_class(trt: Any) -> Any:
    class Allocator(trt.IOutputAllocator):
        """Gives memory to an output whose shape depends on the data, when TensorRT knows how much it may need."""

        def __init__(self) -> None:
            trt.IOutputAllocator.__init__(self)
            self.reset(None)

        def reset(self, engine: Any) -> None:
            self.engine = engine
            self.memory: Any = None
            self.shape: Any = None
            self.error: BaseException | None = None

        def reallocate_output(self, name: str, old: int, size: int, alignment: int, stream: int = 0) -> int:
            try:
                self.memory = blank(check_fits(intern(self.engine, UINT8, (size + max(alignment, _ALIGNMENT),))))
                self.engine.expose([self.memory._buffer])
                self.memory = self.memory[-self.memory._address() % max(alignment, 1) :]
                return int(self.memory._address())
            except BaseException as error:  # which cannot pass through TensorRT
                self.error = error
                return 0

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            self.shape = tuple(shape)

        def result(self, dtype: DType) -> DeviceArray:
            layout = intern(self.engine, dtype, self.shape)
            if not layout.size:
                return blank(layout)
            # A copy, since the memory is for the worst case.
            return copy(self.memory[: layout.nbytes].view(dtype).reshape(self.shape))

    return Allocator
