"""Loading a model and calling it: all that TensorRT and ONNX Runtime have in common."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of, check_library
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.conversion import asnumpy, host_data, where_it_is
from baracuda.errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DeviceError,
    DTypeError,
    UnsupportedError,
)
from baracuda.infer import _onnxruntime, _sources, _tensorrt, _tensorrt_building
from baracuda.infer._signature import Profile, TensorInfo, Tensors, check_shape, choose_profile, listed


class Runner(Protocol):
    inputs: Tensors
    outputs: Tensors
    profiles: list[Profile]

    def run(self, values: Mapping[str, np.ndarray | DeviceArray], profile: int) -> dict[str, DeviceArray]:
        """Return the outputs, given inputs that have been checked. Shape tensors are on the host."""


class Model:
    """What ``load`` returns. Call it with its inputs, by position or by name, for a dict of its outputs by name.

    ``inputs`` and ``outputs`` map names to ``TensorInfo``, in the model's order. Each of ``profiles`` maps the names of
    the inputs that vary to a ``Range``.
    """

    def __init__(self, runner: Runner, engine: Engine) -> None:
        self._runner: Runner | None = runner
        self._engine = engine
        self.inputs = dict(runner.inputs)
        self.outputs = dict(runner.outputs)
        self.profiles = [dict(each) for each in runner.profiles]
        self.device = engine.name

    def __call__(
        self, /, *inputs: Any, profile: int | None = None, stream: Any = None, **named: Any
    ) -> dict[str, DeviceArray]:
        """Run the model after the pending work on its inputs, on ``stream`` or the current one, into new arrays.

        The inputs may also come as one dict. They must have the model's dtypes, though lists and numbers are converted.
        The profile is the first that allows their shapes, unless one is given.
        """
        runner = self._runner
        if runner is None:
            raise ClosedError("this model is closed")
        with self._using(stream):
            given = _by_name(runner, inputs, named)
            values = {name: self._as_input(runner.inputs[name], value) for name, value in given.items()}
            extents = {
                name: tuple(each.ravel().tolist()) if runner.inputs[name].is_shape_tensor else each.shape
                for name, each in values.items()
            }
            return runner.run(values, choose_profile(runner.profiles, profile, runner.inputs, extents))

    def _using(self, stream: Any) -> contextlib.AbstractContextManager[Any]:
        if stream is None:
            return contextlib.nullcontext()
        if card_of(self._engine) is None:
            raise DeviceError(f"a model on {self.device} takes no stream")
        from baracuda.cuda._stream import Device, using

        return using(stream, Device(self.device))

    def _as_input(self, tensor: TensorInfo, given: Any) -> np.ndarray | DeviceArray:
        value = where_it_is(given)
        convertible = {"b": "b", "i": "biu", "u": "biu"}.get(tensor.dtype.kind, "biuf")
        typeless = isinstance(value, np.ndarray) and not hasattr(given, "dtype")
        if typeless and (not value.size or value.dtype.kind in convertible):
            value = np.asarray(host_data(given, tensor.dtype))
        if value.dtype != tensor.dtype:
            raise DTypeError(f"the input {tensor.name!r} must be {tensor.dtype}, not {value.dtype}. Use astype")
        check_shape(tensor, value.shape)
        if tensor.is_shape_tensor:
            return asnumpy(value)
        if isinstance(value, DeviceArray) and value._layout.engine is not self._engine:
            raise DeviceError(f"the input {tensor.name!r} is on {value.device}, and the model is on {self.device}")
        return value

    def close(self) -> None:
        """Free the model's memory, once its queued work is done. Its outputs stay valid. Dropping it does the same."""
        self._runner = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{each.name}: {each.dtype}{'' if each.shape is None else list(each.shape)}" for each in tensors)
            for tensors in (self.inputs.values(), self.outputs.values())
        )
        return f"<Model on {self.device}: ({inputs}) -> ({outputs})>"


def _by_name(runner: Runner, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        given = dict(inputs[0])
    elif len(inputs) > len(runner.inputs):
        raise ArgumentTypeError(f"{len(inputs)} inputs were given, and the model's are {listed(runner.inputs)}")
    else:
        given = dict(zip(runner.inputs, inputs, strict=False))
    if twice := given.keys() & named.keys():
        raise ArgumentTypeError(f"two values were given for {listed(twice)}")
    given |= named
    if unknown := [name for name in given if name not in runner.inputs]:
        raise ArgumentTypeError(f"the model has no input {listed(unknown)}; its inputs are {listed(runner.inputs)}")
    if missing := [name for name in runner.inputs if name not in given]:
        raise ArgumentTypeError(f"no value was given for {listed(missing)}")
    return given


def load(
    source: Any,
    device: Any = None,
    *,
    profiles: Any = None,
    allow_host_code: bool = False,
    max_bytes: int = _sources.MAX_BYTES,
) -> Model:
    """Load a TensorRT engine or an ONNX model, from a path, bytes or a binary file.

    An engine needs a GPU. An ONNX model runs by ONNX Runtime on the CPU; on a GPU, it is first given to ``build`` with
    ``profiles``. An engine is code, so load only those that you trust. One that is version-compatible, or holds
    plugins, also runs code on the host, and needs ``allow_host_code``.
    """
    engine, model = get_engine(device), _sources.read(source, max_bytes)
    check_library(engine, "TensorRT")
    if model.is_engine and profiles is not None:
        raise ArgumentError("an engine's profiles were fixed when it was built; profiles= is for ONNX models")
    if card_of(engine) is not None:
        if not model.is_engine:
            model = model._replace(data=_tensorrt_building.build(engine, model, profiles), is_engine=True)
        return Model(_tensorrt.Runner(engine, model, allow_host_code), engine)
    if model.is_engine:
        raise UnsupportedError(
            f"a TensorRT engine runs only on an NVIDIA GPU, and the device is {engine.name}; to run on the CPU, load "
            "the ONNX file that it was built from"
        )
    return Model(_onnxruntime.Runner(engine, model, profiles), engine)


def build(source: Any, device: Any = None, *, profiles: Any = None, max_bytes: int = _sources.MAX_BYTES) -> bytes:
    """Return the TensorRT engine for an ONNX model, to save and ``load``.

    It computes in the model's own dtypes, except that float64 becomes float32.

    ``profiles`` is ``{name: (min, opt, max)}``, or a list of those. It gives three shapes for each input whose shape
    varies, and three lists of values for each shape tensor.
    """
    engine, model = get_engine(device), _sources.read(source, max_bytes)
    if model.is_engine:
        raise ArgumentError(f"{model.title} is already an engine; build takes an ONNX model")
    if card_of(engine) is None:
        raise UnsupportedError(f"an engine is built for an NVIDIA GPU, and the device is {engine.name}")
    return _tensorrt_building.build(engine, model, profiles)
