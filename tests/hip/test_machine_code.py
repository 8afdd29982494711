"""What the machine code shows of the arithmetic and the ordering of memory. None of it is run."""

import re

import pytest

import baracuda as bc
from baracuda._backends.hip import compiler
from baracuda.errors import ArgumentError, CompileError, UnavailableError
from tests.hip.support import ARCHITECTURES, descriptor, instructions

pytestmark = pytest.mark.usefixtures("rocm")
_FUSED = re.compile(r"v_(pk_)?(fma|mad|mac)\w*_(f|mix|legacy)")


@pytest.fixture(params=ARCHITECTURES)
def compiled(request):
    def compile_body(body, header="prelude.h"):
        parameters = "f32* x, f64* y, f16* h, u64* words"
        source = f'#include "{header}"\nusing namespace bc;\nextern "C" __global__ void run({parameters}) {{ {body} }}'
        return compiler.compile_many([source], request.param)[0]

    return compile_body


def having(pattern, code):
    return [each for each in code if re.match(pattern, each)]


def test_a_product_and_a_sum_are_rounded_apart(compiled, tmp_path):
    body = "".join(f"{a}[0] = op::add(op::multiply({a}[1], {a}[2]), {a}[3]);" for a in "xyh")
    code = instructions(compiled(body), tmp_path)
    assert all(having(f"v_(pk_)?{name}", code) for name in ("mul_f32", "add_f32", "mul_f64", "add_f64"))
    assert not having(_FUSED, code)


def test_a_fused_product_is_there_when_asked_for(compiled, tmp_path):
    code = instructions(compiled("*x = lib::fma(x[1], x[2], x[3]); *y = lib::fma(y[1], y[2], y[3]);"), tmp_path)
    assert len(having(_FUSED, code)) == 2


def test_subnormals_are_kept_and_rounding_is_to_nearest(compiled, tmp_path):
    settings = int.from_bytes(descriptor(compiled("x[0] *= x[1];"), tmp_path)[48:52], "little")  # COMPUTE_PGM_RSRC1
    assert settings >> 12 & 0xF == 0  # the rounding of float32, and of the other two widths
    assert settings >> 16 & 0xF == 0xF  # for each, neither operands nor results are flushed
    assert settings >> 23 & 1  # IEEE mode


def test_quotients_and_roots_are_corrected(compiled, tmp_path):
    code = instructions(compiled("*x = op::divide(x[1], x[2]); *y = op::divide(y[1], y[2]);"), tmp_path)
    assert all(having(f"v_div_{step}_f{bits}", code) for step in ("scale", "fmas", "fixup") for bits in (32, 64))
    # The instruction alone is within 1 ULP. Fused products give the residuals of its two neighbours.
    code = instructions(compiled("*x = op::sqrt(x[1]);"), tmp_path)
    assert (len(having("v_sqrt_f32", code)), len(having(_FUSED, code))) == (1, 2)
    code = instructions(compiled("*y = op::sqrt(y[1]);"), tmp_path)
    assert not having("v_sqrt_f64", code)
    assert len(having(_FUSED, code)) >= 6


def test_float16_is_computed_in_float32(compiled, tmp_path):
    code = instructions(compiled("h[0] = op::sqrt(op::divide(h[1], h[2])); h[3] = cast<f16>(*y);"), tmp_path)
    assert having("v_div_fixup_f32", code)
    assert not having(r"v_\w*f16", code)


def test_an_atomic_sum_avoids_the_instruction_that_flushes(compiled, tmp_path):
    code = instructions(compiled("atomic_sum(x + threadIdx.x, 1.5f);", "addressing.cuh"), tmp_path)
    assert having(r"\w+_atomic_cmpswap", code)
    assert not having(r"\w+_atomic_add_f32", code)


def test_a_wait_for_another_block_reads_past_the_local_cache(compiled, tmp_path):
    code = instructions(
        compiled("x[threadIdx.x] = detail::await(words, threadIdx.x, true, 0.0f);", "scan.cuh"), tmp_path
    )
    loads = having("(global|flat)_load", code)
    assert loads
    assert all("dwordx2" in each and " glc" in each for each in loads)


def test_the_last_block_to_arrive_drops_its_cache(compiled, tmp_path):
    code = instructions(compiled("if (arrives_last((u32*)words, 9)) x[threadIdx.x] += 1;", "reduce.cuh"), tmp_path)
    after = code[code.index(having(r"\w+_atomic_inc", code)[0]) :]
    assert having("buffer_(wbinvl1|gl1_inv)", after[: after.index("s_barrier")])


def test_the_cache_tells_architectures_and_options_apart(monkeypatch, tmp_path):
    monkeypatch.setenv("BARACUDA_CACHE_DIR", str(tmp_path))
    source = 'extern "C" __global__ void run(int* x) { *x = 1; }'
    with bc.profile() as counts:
        first, again = compiler.compile_many([source, source], "gfx90a")
        assert first == again == compiler.compile_many([source], "gfx90a")[0]
        assert compiler.compile_many([source], "gfx90a:sramecc+:xnack-")[0] != first
        monkeypatch.setattr(compiler, "OPTIONS", (*compiler.OPTIONS, "-DOTHER"))
        compiler.compile_many([source], "gfx90a")
        monkeypatch.setattr(compiler, "identity", lambda: "another")
        compiler.compile_many([source], "gfx90a")
    assert counts.compiles == 4


def test_bad_source_and_bad_architectures_are_typed_errors():
    with pytest.raises(CompileError, match=r"(?s)for gfx90a.*:2:.*undeclared identifier 'missing'"):
        compiler.compile_many(["\n__global__ void run() { missing(); }"], "gfx90a")
    for arch in ("gfx999", "gfx1030:xnack+"):
        with pytest.raises(UnavailableError, match="does not compile for gfx"):
            compiler.compile_many([""], arch)
    for arch in ("sm_90", "gfx90a -O0", None):
        with pytest.raises(ArgumentError, match="not an architecture"):
            compiler.compile_many([""], arch)
