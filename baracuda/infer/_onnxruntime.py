"""ONNX models on the CPU."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.transfer import upload
from baracuda._engine.engine import Engine
from baracuda._optional import optional_module
from baracuda._routines.conversion import asnumpy
from baracuda.errors import ArgumentError, FormatError, OutOfMemoryError, UnsupportedError
from baracuda.infer._signature import Range, TensorInfo, as_bounds, as_profiles
from baracuda.infer._sources import Source

_SAME_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16"
_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"} | {f"tensor({n})": n for n in _SAME_NAMES.split()}
_FATAL_ONLY = 4  # its log would repeat each error that it raises


def _library() -> Any:
    # Its builds report their use to their maker unless this is set first, and Baracuda opens no connection.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return optional_module("onnxruntime", "a model on the CPU")


def _describe(tensor: Any) -> TensorInfo:
    if tensor.type not in _DTYPES:
        raise UnsupportedError(f"{tensor.name!r} is a {tensor.type}, which ONNX Runtime does not pass as an array")
    shape = tuple(n if isinstance(n, int) else -1 for n in tensor.shape)
    # ONNX Runtime describes a scalar and a tensor of unknown rank alike.
    return TensorInfo(tensor.name, np.dtype(_DTYPES[tensor.type]), shape or None)


class Runner:
    """Holds calls to the profiles too, so that what passes here passes on a GPU."""

    def __init__(self, engine: Engine, source: Source, profiles: Any) -> None:
        library = _library()
        options = library.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        model = source.path if source.path and os.path.isfile(source.path) else source.data
        try:
            session = library.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
        except Exception as error:  # its classes share no other base
            kind = UnsupportedError if type(error).__name__ == "NotImplemented" else FormatError
            raise kind(f"ONNX Runtime could not load {source.title}: {error}") from None
        self._engine, self._session = engine, session
        self.inputs = {each.name: _describe(each) for each in session.get_inputs()}
        self.outputs = {each.name: _describe(each) for each in session.get_outputs()}
        for name, bounds in (pair for each in as_bounds(profiles, self.inputs) for pair in each.items()):
            if _are_values(bounds, self.inputs[name]):
                self.inputs[name] = self.inputs[name]._replace(is_shape_tensor=True)
        self.profiles = as_profiles(profiles, self.inputs)

    def run(self, values: Mapping[str, np.ndarray | DeviceArray], profile: int) -> dict[str, DeviceArray]:
        feed = {name: np.asarray(asnumpy(each), order="C") for name, each in values.items()}
        try:
            results = self._session.run(None, feed)
        except Exception as error:
            no_memory = isinstance(error, MemoryError) or "Failed to allocate" in str(error)
            kind = OutOfMemoryError if no_memory else ArgumentError
            raise kind(f"ONNX Runtime could not run the model on these inputs: {error}") from None
        return {name: upload(each, self._engine) for name, each in zip(self.outputs, results, strict=True)}


def _are_values(bounds: Range, tensor: TensorInfo) -> bool:
    """Only a builder can tell a shape tensor. But bounds on a few integers are on their values, or repeat the shape."""
    shape = tensor.shape or ()
    return tensor.dtype in (np.int32, np.int64) and len(shape) <= 1 and -1 not in shape and set(bounds) != {shape}
