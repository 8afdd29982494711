"""What needs no GPU: telling files apart, missing packages, and whichever of NVIDIA's bindings is installed."""

import importlib.metadata
import io
import operator
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from baracuda import errors, infer
from baracuda.infer import _sources, _tensorrt_library
from baracuda.infer._tensorrt_building import compile_model
from tests.infer import models

ENGINE_HEAD = b"ftrt" + bytes(60)


@pytest.mark.parametrize(
    "data", [b"", b"PK\x03\x04", b"version https://git-lfs", b"\xff\xff\xff\x7f{}", bytes(3 << 20)]
)
def test_other_files_are_refused(data, tmp_path):
    (tmp_path / "model.engine").write_bytes(data)
    for source in (data, tmp_path / "model.engine", io.BytesIO(data)):
        with pytest.raises(errors.FormatError, match="neither a TensorRT engine nor an ONNX model"):
            infer.load(source, "cpu")


def test_large_files_are_refused_before_they_are_read(tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.write(ENGINE_HEAD)
        file.truncate(1 << 35)
    with pytest.raises(errors.LimitError, match="max_bytes="):
        infer.load(tmp_path / "large", "cpu")
    for source in (ENGINE_HEAD, io.BytesIO(ENGINE_HEAD)):
        with pytest.raises(errors.LimitError, match="more than 63 bytes"):
            infer.load(source, "cpu", max_bytes=63)


@pytest.mark.parametrize("size", [0, 3 << 20])
def test_an_engine_is_found_after_ultralytics_notes(size):
    engine = ENGINE_HEAD + bytes(size)
    for data in (engine, b"\x08\0\0\0" + b'{"a": 1}' + engine):
        for source in (data, io.BytesIO(data)):
            assert _sources.read(source, 1 << 30) == (engine, True, None)


def test_bad_arguments(tmp_path):
    with pytest.raises(errors.UnsupportedError, match=r"only on an NVIDIA GPU.*ONNX"):
        infer.load(ENGINE_HEAD, "cpu")
    with pytest.raises(errors.ArgumentError, match="fixed when it was built"):
        infer.load(ENGINE_HEAD, "cpu", profiles={})
    with pytest.raises(errors.ArgumentError, match="already an engine"):
        infer.build(ENGINE_HEAD, "cpu")
    with pytest.raises(errors.UnsupportedError, match="NVIDIA GPU"):
        infer.build(b"\x08\x08", "cpu")
    with pytest.raises(errors.ArgumentTypeError, match="not int"):
        infer.load(3, "cpu")
    with pytest.raises(errors.ArgumentTypeError, match="binary mode"):
        infer.load(io.StringIO("text"), "cpu")
    with pytest.raises(FileNotFoundError):
        infer.load(tmp_path / "absent.engine", "cpu")


def test_missing_packages_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(errors.UnavailableError, match="pip install onnxruntime"):
        infer.load(b"\x08\x08", "cpu")
    for name in _tensorrt_library.PACKAGES:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(errors.UnavailableError, match="pip install tensorrt-cu13"):
        _tensorrt_library.library.__wrapped__(13)


@pytest.fixture
def trt():
    try:
        return _tensorrt_library.library(99)
    except errors.UnavailableError as error:
        pytest.skip(str(error))


def test_the_table_of_dtypes_is_the_bindings(trt):
    for name, member in trt.DataType.__members__.items():
        if member.itemsize == 0.5:
            with pytest.raises(errors.UnsupportedError, match=f"'x' is of TensorRT's type {name}"):
                _tensorrt_library.describe("x", member, (1,), False)
            continue
        dtype = _tensorrt_library.describe("x", member, trt.Dims([2, -1]), False).dtype
        assert member.itemsize in (None, dtype.itemsize)
        assert dtype.type.__module__ != "numpy" or dtype == np.dtype(trt.nptype(member))


def test_the_binding_has_every_name_that_is_used(trt):
    owners = {"trt": trt, "runtime": trt.Runtime, "plan": trt.ICudaEngine, "context": trt.IExecutionContext}
    files = ["_tensorrt.py"]
    if hasattr(trt, "Builder"):
        owners |= {"builder": trt.Builder, "network": trt.INetworkDefinition, "parser": trt.OnnxParser}
        owners |= {"config": trt.IBuilderConfig, "profile": trt.IOptimizationProfile}
        files.append("_tensorrt_building.py")
    source = "".join((Path(infer.__file__).parent / name).read_text("utf-8") for name in files)
    used = set(re.findall(rf"(?<![a-z.])({'|'.join(owners)})\.([\w.]*\w)", source))
    assert len(used) > 25
    for owner, name in used - {("plan", "get_aliased_input_tensor")}:  # which is asked for only where it exists
        found = operator.attrgetter(name)(owners[owner])
        # A signature names a C++ type if this binding has no class for it, and then the call fails.
        assert not re.search(r"\(self: .*nvinfer1::", found.__doc__ or ""), name


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("ICudaEngine.get_tensor_profile_values", "int str"),
        ("ICudaEngine.get_tensor_profile_shape", "str int"),
        ("ICudaEngine.get_tensor_format_desc", "str int"),
        ("IExecutionContext.set_input_shape", "str tuple"),
        ("IExecutionContext.set_tensor_address", "str int"),
        ("IExecutionContext.set_optimization_profile_async", "int int"),
        ("IExecutionContext.set_output_allocator", "str ioutputallocator"),
        ("IExecutionContext.infer_shapes", ""),
        ("IExecutionContext.execute_async_v3", "int"),
    ],
)
def test_the_binding_takes_arguments_in_the_order_given(trt, method, parameters):
    pattern = "".join(rf", \w+: [^,]*{each}[^,]*" for each in parameters.split())
    assert re.search(rf"\(self: [\w.]+{pattern}\) ->", operator.attrgetter(method)(trt).__doc__.lower())


def test_the_binding_logs_to_the_errors(trt):
    _tensorrt_library.forget_complaints()
    for severity in ("WARNING", "ERROR"):
        trt.ILogger.log(_tensorrt_library.logger(trt), getattr(trt.ILogger.Severity, severity), severity)
    assert str(_tensorrt_library.failure("it failed")) == "it failed\n  ERROR"


def test_a_binding_for_a_newer_cuda_is_refused(trt):
    if not list(importlib.metadata.distributions(name=f"{trt.__name__}_cu13_bindings")):
        pytest.skip("this binding is not for CUDA 13")
    with pytest.raises(errors.UnavailableError, match="for CUDA 13, and the driver supports only 12"):
        _tensorrt_library.library(12)


def test_building_where_it_needs_no_gpu(trt):
    source = _sources.read(models.layer(), 1 << 20)
    if not hasattr(trt, "Builder"):
        with pytest.raises(errors.UnavailableError, match="cannot build"):
            compile_model(trt, source, None)
    elif trt.__name__ == "tensorrt_rtx":
        assert _sources.read(compile_model(trt, source, models.BATCHES), 1 << 30).is_engine
        with pytest.raises(errors.ArgumentError, match="needs bounds for 'x'"):
            compile_model(trt, source, None)
        with pytest.raises(errors.FormatError, match="could not read"):
            compile_model(trt, source._replace(data=source.data[:50]), None)
    else:
        pytest.skip("this TensorRT builds only on a GPU")
