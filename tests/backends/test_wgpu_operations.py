"""The operation table in WGSL, against NumPy. With BARACUDA_TEST_ALL=1, in every dtype; that takes a minute."""

import os

import numpy as np
import pytest
import scipy.special

import baracuda as bc
from baracuda._backends.wgpu.library import Library, function_name
from baracuda._backends.wgpu.render import render
from baracuda._backends.wgpu.schedules import THREADS, each_thread
from baracuda._backends.wgpu.shader import Shader
from baracuda._compiler import ir
from baracuda._compiler.code import Code
from baracuda._engine.devices import get_engine
from baracuda.dtypes import INT32, kind
from tests.backends.webgpu import flushes_subnormals, open_webgpu
from tests.compare import DTYPES, assert_same
from tests.ops import reference, samples
from tests.ops.harness import all_cases, cases_of

_ALL = bool(os.environ.get("BARACUDA_TEST_ALL"))
# The other dtypes share these ones' templates, or round their results.
_CHOSEN = DTYPES if _ALL else [np.dtype(name) for name in ("bool", "int8", "uint64", "float16", "float64", "complex64")]
_PER_SHADER = 6


def run_cases(device, cases):
    """Yield each case with its inputs and results. Those that have the same inputs share shaders."""
    backend = get_engine(open_webgpu(device)).backend
    for dtypes in dict.fromkeys(case.loop[:-1] for case in cases):
        inputs = samples.operands(dtypes, 4000 if _ALL else 400)
        inputs = [each[:: 1 if _ALL or len(each) < 1 << 16 else 13].copy() for each in inputs]
        alike = [case for case in cases if case.loop[:-1] == dtypes]
        for start in range(0, len(alike), _PER_SHADER):
            group = alike[start : start + _PER_SHADER]
            for case, result in zip(group, _run_together(backend, group, inputs), strict=True):
                yield case, *_guaranteed(case, inputs, result)


# Steps inside an operation whose flushing can show in a result that is not itself subnormal.
_STEPS = {
    "remainder": np.fmod,
    "logaddexp": lambda a, b: np.exp(-abs(a - b)),
    "logaddexp2": lambda a, b: np.exp2(-abs(a - b)),
}


def _guaranteed(case, inputs, result):
    """Where the driver flushes subnormals, drop the rows in which an operand, a step or the answer is one."""
    if case.name == "sqrt" and kind(case.loop[0]) == "c":
        # C99 leaves this root's sign open. NumPy takes the NaN's, which a driver need not keep.
        kept = ~(np.isneginf(inputs[0].real) & np.isnan(inputs[0].imag))
        inputs, result = [inputs[0][kept]], result[kept]
    if not flushes_subnormals():
        return inputs, result
    kept, tiny = np.ones(len(result), bool), np.finfo(np.float32).tiny
    with np.errstate(all="ignore"):
        outcomes = [reference.right_answer(case, inputs)]
        if case.name in _STEPS:
            outcomes.append(_STEPS[case.name](*inputs))
        # An outcome may be flushed before it is rounded up to the least normal number.
        checks = [(each.dtype, each, np.less) for each in inputs]
        checks += [(case.loop[-1], each, np.less_equal) for each in outcomes]
        for dtype, values, below in checks:
            if dtype.name in ("float32", "bfloat16", "complex64"):
                for part in (values.real, values.imag) if kind(dtype) == "c" else (values,):
                    kept &= ~((part != 0) & below(np.abs(part), tiny))
    return [each[kept] for each in inputs], result[kept]


def _run_together(backend, cases, inputs, definitions=()):
    arrays = [*inputs, *(np.empty(len(inputs[0]), case.loop[-1]) for case in cases)]
    pointers = [ir.Parameter(ir.Pointer(each.dtype), False, f"m{i}") for i, each in enumerate(arrays)]
    code = Code()
    with each_thread(code, ir.index(len(inputs[0]))) as i:
        operands = [code.let(ir.element(each, i)) for each in pointers[: len(inputs)]]
        for case, out in zip(cases, pointers[len(inputs) :], strict=True):
            name = "cast" if case.name == "cast" else f"op::{case.name}"
            code.assign(ir.element(out, i), ir.call(case.loop[-1], name, *operands))
    blocks = [backend.allocate(each.nbytes) for each in arrays]
    for block, array in zip(blocks, inputs, strict=False):
        backend.upload(block, array)
    body = render(ir.Function(pointers, code.body, INT32, []), backend.adapter.library)
    shader = Shader(backend.queue, body._replace(definitions=dict(definitions)))
    addresses = {pointer.name: block.ptr for pointer, block in zip(pointers, blocks, strict=True)}
    shader.launch((-(-len(inputs[0]) // THREADS), 1, 1), (THREADS, 1, 1), addresses)
    for block, array in list(zip(blocks, arrays, strict=True))[len(inputs) :]:
        backend.download(array, block, 0)
    return arrays[len(inputs) :]


def _is_in_table(library, case):
    return case.name == "cast" or library.has(function_name(case.name, case.loop[:-1]))


def test_every_operation_is_written_for_every_dtype():
    library = Library(int64=True, float64=True)
    assert [str(case) for case in all_cases() if not _is_in_table(library, case)] == []


@pytest.mark.skipif(not reference.HAS_WIDE_TYPE, reason="long double is too narrow to give true values")
@pytest.mark.parametrize("dtype", _CHOSEN, ids=str)
def test_results_are_numpys(dtype):
    library = get_engine(open_webgpu("wgpu/eager")).backend.adapter.library
    if len(library.dtypes) < len(DTYPES):
        pytest.skip("the adapter lacks 64-bit types")
    cases = cases_of(dtype)
    if not _ALL and dtype == "float16":
        cases = [case for case in cases if case.name not in reference.ROUNDED_REAL or case.name == "exp"]
    complaints = [reference.complaint(*each) for each in run_cases("wgpu/eager", cases)]
    assert not any(complaints), "\n".join(filter(None, complaints))


@pytest.mark.skipif(not reference.HAS_WIDE_TYPE, reason="long double is too narrow to give true values")
def test_float32_needs_no_64_bit_type():
    cases = [case for case in cases_of(np.dtype("float32")) if all(each.itemsize <= 4 for each in case.loop)]
    for case, inputs, got in run_cases("wgpu/plain", cases):
        if case.name not in reference.ROUNDED_REAL:
            assert reference.complaint(case, inputs, got) is None
            continue
        with np.errstate(all="ignore"):
            true = reference.true_value(case.name, inputs)
            size = np.abs(np.maximum(*inputs)) if case.name.startswith("logaddexp") else None
            errors = reference.errors_in_ulp(got, true, size)
            if case.name == "power":
                errors = (errors / np.fmax(1, np.abs(np.log2(np.abs(true)))))[~(np.abs(true) > 3e38)]
            elif case.name in ("sin", "cos", "tan"):
                errors = errors[~(np.abs(inputs[0]) > 12_000)]
        assert errors.max() <= 8, case


# A driver that is wrong by up to 4 parts in 2^23, either way.
_ROUGH = {
    "blurred": "fn blurred(x: f32) -> f32 { return x * (1.0 + (f32(bits_f32(x) % 9u) - 4.0) * 0x1p-23); }\n",
    "rough_quotient": "fn rough_quotient(a: f32, b: f32) -> f32 { return blurred(a / b); }\n",
    "rough_root": "fn rough_root(x: f32) -> f32 { return blurred(sqrt(x)); }\n",
}


@pytest.mark.parametrize("name", ["divide", "sqrt"])
def test_quotients_and_roots_are_exact_on_a_rough_driver(name):
    (case,) = [case for case in cases_of(np.dtype("float32")) if case.name == name]
    inputs = samples.operands(case.loop[:-1], 100_000)
    # Halves of subnormals are ties, and a square's neighbours have roots that are nearly exact.
    steps = np.arange(1 << 12, dtype=np.uint32)
    hard = steps if name == "divide" else (steps[1:] ** 2).astype(np.float32).view(np.uint32) + steps[1:] % 3 - 1
    extras = hard.view(np.float32), np.full(len(hard), 2, np.float32)
    inputs = [np.concatenate(pair) for pair in zip(inputs, extras, strict=False)]
    (got,) = _run_together(get_engine(open_webgpu("wgpu/plain")).backend, [case], inputs, _ROUGH)
    assert reference.complaint(case, *_guaranteed(case, inputs, got)) is None


def test_special_functions():
    x = np.concatenate([np.linspace(-6.1, 6.1, 200), [0, -0.0, 1, 2, 5, -3, 23.9, 25.5, 171.7, 1e-300, np.inf, np.nan]])
    ours = bc.asarray(x, device=open_webgpu("wgpu/eager"))
    results = {name: getattr(bc.special, name)(ours) for name in ("erf", "erfc", "gamma", "gammaln", "i0", "expit")}
    for name, got in results.items():
        # SciPy's erfc rounds the square of its argument, and gammaln has zeros.
        limits = {"erfc": {"ulps": 300}, "gammaln": {"ulps": 8, "atol": 1e-15}}.get(name, {"ulps": 8})
        assert_same(got.get(), getattr(scipy.special, name)(x), **limits)
