"""The checks of a launch's arguments, which need NVRTC but no GPU."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import dtypes, errors
from baracuda.cuda._arguments import check_pointer, scalar_bytes
from baracuda.cuda._compile import Program
from baracuda.cuda._signature import Declarations, Parameter, combine
from tests.driver.support import needs_nvrtc

SOURCE = """
typedef unsigned short Index;
struct Pair { float a, b; };
extern "C" __global__ void many(float* __restrict__ out, const float* in, const Index i, long long n, double x,
                                bool flag, Pair pair, void* any, Pair* pairs, float** rows, signed char c) {}
extern "C" __global__ void none() {}
namespace hidden { extern "C" __global__ void inner(int) {} __constant__ float table[2][3]; }
template <class T, int N> __global__ void fill(T*, T) {}
"""
INT, FLOAT = Parameter(4, False, dtypes.INT32), Parameter(4, False, dtypes.FLOAT32)
FLOATS = Parameter(8, True, dtypes.FLOAT32, True)


@needs_nvrtc
@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_parameter_types_are_read_from_the_source(arch):
    declared = Declarations(Program.of(SOURCE), arch)
    assert declared.kernel("many")[1] == [
        FLOATS,
        FLOATS._replace(writes=False),
        Parameter(2, False, np.dtype(np.uint16)),
        Parameter(8, False, dtypes.INT64),
        Parameter(8, False, dtypes.FLOAT64),
        Parameter(1, False, dtypes.BOOL),
        Parameter(8, False),
        *[Parameter(8, True, None, True, alignment=alignment) for alignment in (1, 4, 8)],
        Parameter(1, False, np.dtype(np.int8)),
    ]
    assert declared.kernel("none") == ("none", [])
    assert declared.kernel("inner") is None


@needs_nvrtc
def test_alignments_are_read_whatever_macros_the_source_defines():
    source = "".join(f"#define {name} 1\n" for name in ("T", "Type", "Index", "Kernel", "value", "type"))
    source += """
        struct Unknown;
        struct alignas(32) Wide { double2* __restrict__ rows[2]; };
        __global__ void f(const float4* __restrict__, float3*, Wide*, Unknown*, void (*)(), Wide) {}
    """
    declared = Declarations(Program.of(source), "sm_90")
    assert [each.alignment for each in declared.kernel("f")[1]] == [16, 4, 32, 1, 1, 1]
    assert declared.members("f", 5, ["rows[0]"])["rows[0]"].alignment == 16


@needs_nvrtc
def test_cpp_names_are_looked_up():
    declared = Declarations(Program.of(SOURCE, ["-dlto"]), "sm_90")
    assert declared.kernel("hidden::inner") == ("inner", [INT])
    assert declared.kernel("fill<float, 2>") == ("_Z4fillIfLi2EEvPT_S0_", [FLOATS, FLOAT])
    assert declared.variable("hidden::table") == ("_ZN6hidden5tableE", FLOAT._replace(nbytes=24, shape=(2, 3)))
    assert declared.kernel('none)); }\n#include "other"') is None


@needs_nvrtc
def test_types_are_not_taken_from_a_header_that_has_changed(tmp_path):
    (tmp_path / "number.h").write_text("typedef float Number;")
    program = Program.of('#include "number.h"\n__global__ void f(Number) {}', include_dirs=[tmp_path])
    (tmp_path / "number.h").write_text("typedef int Number;")
    assert Declarations(program, "sm_90").kernel("f") is None


def test_the_drivers_sizes_win():
    assert combine([INT], [8]) == [Parameter(8)]
    assert combine([INT], [8, 8]) == combine(None, [8, 8]) == [Parameter(8)] * 2
    assert combine([INT], None) == combine([INT], [4]) == [INT]


@pytest.mark.parametrize(
    ("argument", "parameter", "expected"),
    [
        (-3, INT, np.int32(-3)),
        (np.int64(3), INT, np.int32(3)),
        (True, INT, np.int32(1)),
        (2, FLOAT, np.float32(2)),
        (np.float64(0.1), FLOAT, np.float32(0.1)),
        (dtypes.BFLOAT16.type(1.5), FLOAT, np.float32(1.5)),
        (1.5, Parameter(2, False, dtypes.BFLOAT16), np.uint16(0x3FC0)),
        (np.uint64(4096), FLOATS, np.uint64(4096)),
        (np.complex64(1j), Parameter(8, False), np.complex64(1j)),
        (np.array((1, 2), "i4,i4")[()], Parameter(8), np.int32([1, 2])),
    ],
)
def test_scalars_take_the_parameters_type(argument, parameter, expected):
    assert scalar_bytes(argument, parameter, "it") == expected.tobytes()


@pytest.mark.parametrize(
    ("argument", "parameter", "error"),
    [
        (2**31, INT, errors.RangeError),
        (np.int64(2**31), INT, errors.RangeError),
        (10**400, FLOAT, errors.RangeError),
        (1.5, INT, errors.DTypeError),
        (np.complex64(1), FLOAT, errors.DTypeError),
        ("1", INT, errors.ArgumentTypeError),
        (1, Parameter(4), errors.ArgumentTypeError),
        (np.int64(1), Parameter(4), errors.ArgumentTypeError),
        (np.zeros(1, "i4,O")[0], Parameter(12), errors.ArgumentTypeError),
        (np.zeros(1, [("a", ">i4", 2)])[0], Parameter(8), errors.DTypeError),
        (5, FLOATS, errors.ArgumentTypeError),
        (np.zeros(3, np.float32), FLOATS, errors.ArgumentTypeError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_bad_scalars_are_refused(argument, parameter, error):
    with pytest.raises(error, match="argument 2"):
        scalar_bytes(argument, parameter, "argument 2")


def test_arrays_must_suit_the_pointer():
    x = bc.asarray(np.zeros((4, 6), np.float32), device="cpu")
    for array in (x, x.T, x[1], x[1:2, :3], x[:0, ::2], x.astype(np.complex64), None, bc.cuda.pointer(x[:, ::2])):
        check_pointer(array, FLOATS, "it")
    check_pointer(x, FLOATS._replace(dtype=np.dtype(np.uint8)), "it")
    check_pointer(x.sum(), FLOATS._replace(writes=False), "it")
    vectors = Parameter(8, True, alignment=16)
    for array in x[2], x[1, :0], (x + 1)[2]:
        check_pointer(array, vectors, "it")
    for array, parameter, error in [
        (x[1], vectors, errors.ArgumentError),
        ((x + 1)[1], vectors, errors.ArgumentError),
        (x.astype(np.float64), FLOATS, errors.DTypeError),
        (x, FLOATS._replace(dtype=dtypes.INT32), errors.DTypeError),
        (x[:, ::2], FLOATS, errors.ArgumentError),
        (x[::-1], FLOATS, errors.ArgumentError),
        (bc.broadcast_to(x, (1, 4, 6)), FLOATS, errors.ReadOnlyError),
        (x.sum(), FLOATS, errors.ReadOnlyError),
        (bc.cuda.pointer(x.astype(int)), FLOATS, errors.DTypeError),
        (x, INT, errors.ArgumentTypeError),
        (x, Parameter(4), errors.ArgumentTypeError),
    ]:
        with pytest.raises(error):
            check_pointer(array, parameter, "it")
