"""The same ONNX models by ONNX Runtime on the CPU and, where a TensorRT that can build is installed, as engines."""

import functools
import io
import json
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import baracuda as bc
from baracuda import errors, infer
from baracuda.infer import Range, TensorInfo
from baracuda.infer._tensorrt_library import library_for_driver
from tests.infer import models
from tests.infer.models import BATCHES, WEIGHTS

X = np.random.default_rng(1).normal(size=(16, 4)).astype("float32")
PAIRS = dict.fromkeys(("a", "input:1"), ((1,), (3,), (9,)))


def binding():
    try:
        return library_for_driver()
    except errors.UnavailableError as error:
        pytest.skip(str(error))


@functools.cache
def need_builder():
    if not hasattr(binding(), "Builder"):
        pytest.skip("this TensorRT cannot build engines")
    try:
        infer.load(models.layer(1), "cuda")
    except errors.TensorRTError as error:
        if "RTX does not support this compute capability" not in str(error):
            raise
        pytest.skip("TensorRT for RTX does not support this GPU")


@pytest.fixture
def runtime(device):
    need_builder() if device.startswith("cuda") else pytest.importorskip("onnxruntime")
    return device


@functools.cache
def engine():
    need_builder()
    return infer.build(models.layer(), "cuda", profiles=BATCHES)


def assert_layer(outputs, x):
    assert list(outputs) == ["y", "product"]
    assert_allclose(outputs["product"].get(), x @ WEIGHTS, 1e-5, 1e-6, strict=True)
    assert_allclose(outputs["y"].get(), np.maximum(x @ WEIGHTS, 0), 1e-5, 1e-6)


def test_a_model_lists_its_tensors_and_runs(runtime):
    model = infer.load(models.layer(16))
    assert model.inputs == {"x": TensorInfo("x", np.dtype("float32"), (16, 4))}
    assert model.outputs == {name: TensorInfo(name, np.dtype("float32"), (16, 3)) for name in ("y", "product")}
    assert (model.profiles, model.device) == ([], runtime)
    assert "x: float32[16, 4]) -> (y: float32[16, 3]" in repr(model)
    x = bc.asarray(X)
    for outputs in (model(x), model(x=x), model({"x": x}), model(X), model(X.tolist()), model(x, profile=0)):
        assert_layer(outputs, X)
        assert outputs["y"].device == x.device


def test_shapes_vary_within_profiles(runtime):
    model = infer.load(models.layer(), profiles=[BATCHES, {"x": ((6, 4), (12, 4), (12, 4))}])
    assert model.inputs["x"].shape == (-1, 4)
    assert model.profiles == [{"x": Range((0, 4), (4, 4), (8, 4))}, {"x": Range((6, 4), (12, 4), (12, 4))}]
    calls = [(count, model(X[:count])) for count in (1, 8, 12, 0, 3, 9)] + [(7, model(X[:7], profile=1))]
    with pytest.raises(
        errors.ShapeError, match=r"\(13, 4\), and profile 0 takes from \(0, 4\) to \(8, 4\); .* 1 takes"
    ):
        model(X[:13])
    with pytest.raises(errors.ShapeError, match="profile 1 takes"):
        model(X[:2], profile=1)
    with pytest.raises(errors.ArgumentError, match="from 0 to 1"):
        model(X[:2], profile=2)
    for count, outputs in [*calls, (2, model(X[:2]))]:
        assert_layer(outputs, X[:count])


def test_calls_are_ordered_with_pending_work_and_take_any_view(runtime):
    model, x = infer.load(models.layer(), profiles=BATCHES), bc.asarray(X)
    x *= 2
    keys = (np.s_[:8], np.s_[1:4], np.s_[::-3, ::-1])
    results = [model(x[key]) for key in keys] + [model(x[:4].T), model(x[:5] + 1), model(x[x[:, 0] > 1])]
    x[...] = 0
    doubled = 2 * X
    expected = [doubled[key] for key in keys] + [doubled[:4].T, doubled[:5] + 1, doubled[doubled[:, 0] > 1]]
    for outputs, values in zip(results, expected, strict=True):
        assert_layer(outputs, values)


@pytest.mark.parametrize("dtype", ["float16", "int32", "int64"])
def test_several_inputs(runtime, dtype):
    model = infer.load(models.difference(dtype), profiles=PAIRS)
    a, b = bc.asarray([[5, 7, 9], [1, 2, 3]], dtype)
    for outputs in (model(a, b), model({"input:1": b}, a=a), model([5, 7, 9], **{"input:1": b})):
        assert_array_equal(outputs["d"].get(), np.array([4, 5, 6], dtype), strict=True)


def test_bad_calls_leave_the_model_working(runtime):
    model, a = infer.load(models.difference("int32"), profiles=PAIRS), bc.ones(3, "int32")
    refused = [
        (errors.ArgumentTypeError, "no value was given for 'input:1'", lambda: model(a)),
        (errors.ArgumentTypeError, "3 inputs were given", lambda: model(a, a, a)),
        (errors.ArgumentTypeError, "no input 'b'; its inputs are 'a', 'input:1'", lambda: model(a, b=a)),
        (errors.ArgumentTypeError, "two values were given for 'a'", lambda: model(a, a, a=a)),
        (errors.DTypeError, "'a' must be int32, not int64", lambda: model(np.ones(3, "int64"), a)),
        (errors.DTypeError, "not float64", lambda: model([0.5, 1, 2], a)),
        (errors.RangeError, "int32", lambda: model([1 << 40, 1, 2], a)),
        (errors.ShapeError, r"shape \(-1,\), where -1 is any length, not \(1, 3\)", lambda: model(a[None], a)),
        (errors.ArgumentError, "these inputs|does not take", lambda: model(a, a[:2])),
        (errors.Error, "stream", lambda: model(a, a, stream=5)),
    ]
    for error, words, call in refused:
        with pytest.raises(error, match=words):
            call()
        assert model(a * 3, a)["d"].tolist() == [2, 2, 2]
    with model:
        kept = model(a * 5, a)["d"]
    with pytest.raises(errors.ClosedError):
        model(a, a)
    assert kept.tolist() == [4, 4, 4]


def test_shape_tensors(runtime):
    model = infer.load(models.reshaping(), profiles={"shape": ((2, 2), (3, 4), (6, 6))})
    assert model.inputs["shape"].is_shape_tensor
    assert model.profiles == [{"shape": Range((2, 2), (3, 4), (6, 6))}]
    x = bc.arange(12, dtype="float32")
    for shape in ((3, 4), np.array([6, 2]), bc.asarray([2, 6])):
        outputs, rows = model(x, shape), int(shape[0])
        assert_array_equal(outputs["y"].get(), np.arange(12).reshape(rows, -1))
        assert outputs["size"].tolist() == [rows, 12 // rows]
    with pytest.raises(errors.ShapeError, match=r"has values \(1, 12\)"):
        model(x, (1, 12))
    with pytest.raises(errors.ArgumentError):
        model(x, (5, 5))


@pytest.mark.parametrize("length", [1, 3])
def test_a_profile_may_repeat_the_shape_of_a_few_integers(runtime, length):
    steps = ("int64", [length])
    data = models.model([("Add", "step step", "twice")], {"step": steps}, {"twice": steps})
    model = infer.load(data, profiles={"step": ((length,),) * 3})
    assert not model.inputs["step"].is_shape_tensor
    assert model([500] * length)["twice"].tolist() == [1000] * length


def test_outputs_whose_shapes_depend_on_data(runtime):
    if runtime != "cpu" and library_for_driver().__name__ == "tensorrt_rtx":
        pytest.skip("TensorRT for RTX builds no such engine")
    model = infer.load(models.nonzero())
    assert model.outputs["places"].shape == (2, -1)
    inputs = [(np.random.default_rng(2).random((5, 6)) < share).astype("float32") for share in (0.2, 0, 1, 0.5)]
    for x, outputs in [(x, model(x)) for x in inputs]:
        assert_array_equal(outputs["places"].get(), np.nonzero(x), strict=True)


def test_bad_profiles(runtime):
    refused = {
        "inputs are 'x'": {"z": BATCHES["x"]},
        "three shapes": {"x": (1, 4)},
        r"must have shape \(-1, 4\)": {"x": ((1, 4), (2, 4), (3, 5))},
        "min <= opt <= max": {"x": ((3, 4), (2, 4), (3, 4))},
        "list of those": 7,
    }
    for words, profiles in refused.items():
        with pytest.raises(errors.Error, match=words):
            infer.load(models.layer(), profiles=profiles)


def test_files_and_weights_kept_beside_them(runtime, tmp_path):
    onnx, data = pytest.importorskip("onnx"), models.layer(16)
    onnx.save(onnx.load_from_string(data), tmp_path / "é.onnx", save_as_external_data=True, size_threshold=0)
    for source in (tmp_path / "é.onnx", io.BytesIO(data), bytearray(data)):
        assert_layer(infer.load(source)(X), X)


def test_broken_onnx_files(runtime):
    data = models.layer(16)
    unknown = models.model([("Nonsense", "x", "y")], {"x": ("float32", [1])}, {"y": ("float32", [1])})
    for broken in (data[:1], data[: len(data) // 2], data[:2] + b"\xff" * 99, unknown):
        with pytest.raises(errors.FormatError):
            infer.load(broken)
    assert_layer(infer.load(data)(X), X)


def test_tensors_that_are_no_arrays_are_refused_by_name():
    pytest.importorskip("onnxruntime")
    text = models.model([("Identity", "words", "same")], {"words": (object, [1])}, {"same": (object, [1])})
    with pytest.raises(errors.UnsupportedError, match=r"'words' is a tensor\(string\)"):
        infer.load(text, "cpu")


@pytest.mark.gpu
def test_engines_load_from_files_and_bytes(tmp_path):
    notes = json.dumps({"names": ["cat"]}).encode()
    (tmp_path / "a.engine").write_bytes(engine())
    for source in (tmp_path / "a.engine", engine(), len(notes).to_bytes(4, "little") + notes + engine()):
        model = infer.load(source, "cuda")
        assert_layer(model(X[:5]), X[:5])
    with pytest.raises(errors.DeviceError, match="is on cpu"):
        model(bc.asarray(X[:5], device="cpu"))
    with pytest.raises(errors.ArgumentError, match="needs bounds for 'x'"):
        infer.load(models.layer(), "cuda")


@pytest.mark.gpu
def test_outputs_that_tensorrt_asks_memory_for():
    model = infer.load(engine(), "cuda")
    model._runner.allocate_late("y")
    for count, outputs in [(count, model(X[:count])) for count in (3, 8, 0, 1)]:
        assert_layer(outputs, X[:count])


@pytest.mark.gpu
def test_streams_and_threads_take_turns():
    model, results = infer.load(engine(), "cuda"), {}

    def work(count):
        stream = bc.cuda.Stream()
        for _ in range(20):
            x = bc.asarray(X[:count], device="cuda") + bc.zeros(1 << 22, "float32", device="cuda").cumsum()[-1]
            results[count] = model(x, stream=stream)

    threads = [threading.Thread(target=work, args=(count,)) for count in (2, 5, 8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    model.close()
    for count in (2, 5, 8):
        assert_layer(results[count], X[:count])


@pytest.mark.gpu
def test_a_capture_is_refused():
    model, x = infer.load(engine(), "cuda"), bc.asarray(X[:3], device="cuda")
    with pytest.raises(errors.CaptureError, match="model"), bc.cuda.Graph().capture():
        model(x)
    assert_layer(model(x), X[:3])


BROKEN_ENGINES = """
import sys, pytest, baracuda as bc
data = open(sys.argv[1], "rb").read()
absurd = data[:16] + (1 << 60).to_bytes(8, "little") + data[24:]
for broken in (data[:4], data[:40], data[: len(data) // 2], data[:-1], data[:4] + bytes(999), absurd):
    with pytest.raises(bc.errors.FormatError) as caught:
        bc.infer.load(broken, "cuda")
    assert isinstance(caught.value, bc.errors.TensorRTError)
assert int(bc.ones(3, device="cuda").sum()) == 3
"""


@pytest.mark.gpu
def test_broken_engines(tmp_path):
    """In a process of its own, since TensorRT does not promise to survive them."""
    if hasattr(binding(), "Builder"):
        data = infer.build(models.layer(1), "cuda")
    else:
        data = b"ftrt" + np.random.default_rng(3).bytes(4000)
    (tmp_path / "a.engine").write_bytes(data)
    command = [sys.executable, "-c", BROKEN_ENGINES, tmp_path / "a.engine"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
