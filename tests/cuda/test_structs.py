"""Filling structs and checking their layouts, which need no GPU."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda.cuda import Struct
from baracuda.cuda._compile import Program
from baracuda.cuda._signature import Declarations
from baracuda.cuda._structs import check_layout, fields_of
from tests.driver.support import needs_nvrtc

POINT = np.dtype([("x", "f4"), ("id", "i2")], align=True)
FIELDS = [("flag", "?"), ("points", POINT, 2), ("matrix", "f8", (2, 2)), ("data", np.uintp), ("z", "c8")]
SHAPE = np.dtype(FIELDS, align=True)
VALUES = {
    "flag": True,
    "points": [{"x": 1, "id": -2}, Struct(POINT, x=0.5, id=np.int64(3))],
    "matrix": np.eye(2),
    "data": None,
    "z": 1j,
}
SOURCE = """
struct Point { float x; short id; };
struct Shape { bool flag; Point points[2]; double matrix[2][2]; const float* data; float2 z; };
__global__ void draw(int, Shape) {}
"""


def test_fields_are_laid_out_as_numpy_does():
    expected = np.zeros((), SHAPE)
    expected[()] = (True, [(1, -2), (0.5, 3)], np.eye(2), 4096, 1j)
    got = np.frombuffer(Struct(SHAPE, **VALUES).replace(data=4096)._data, SHAPE)
    assert got[0] == expected
    assert Struct([("a", "u1"), ("_pad", "V3")], a=7)._data == b"\7\0\0\0"


def test_bad_fields_are_refused():
    x = bc.asarray(np.zeros((4, 4), np.float32), device="cpu")
    for change, error in [
        ({"colour": 1}, errors.ArgumentTypeError),
        ({"points": [{"x": 1}] * 2}, errors.ArgumentTypeError),
        ({"points": [{"x": 1, "id": 1.5}] * 2}, errors.DTypeError),
        ({"points": [{"x": 1, "id": 2**15}] * 2}, errors.RangeError),
        ({"points": [1, 2]}, errors.ArgumentTypeError),
        ({"matrix": np.eye(3)}, errors.ShapeError),
        ({"matrix": 1}, errors.ShapeError),
        ({"z": x}, errors.DTypeError),
        ({"flag": x}, errors.ArgumentTypeError),
        ({"data": np.zeros(3)}, errors.ArgumentTypeError),
        ({"data": x[:, 0]}, errors.ArgumentError),
    ]:
        with pytest.raises(error):
            Struct(SHAPE, **VALUES | change)
    for dtype in ("f4", [("a", "O")], [("a", ">i4")], "no such dtype"):
        with pytest.raises(errors.DTypeError):
            Struct(dtype, a=1)


@needs_nvrtc
def test_a_dtype_is_compared_with_the_compilers_layout():
    paths = [path for path, *_ in fields_of(SHAPE)]
    members = Declarations(Program.of(SOURCE), "sm_90").members("draw", 1, [*paths, "absent"])
    assert list(members) == paths
    check_layout(SHAPE, members, "it", True)

    def changed(index, *field):
        return np.dtype([*FIELDS[:index], field, *FIELDS[index + 1 :]], align=True)

    for dtype, words in [
        (np.dtype(FIELDS), "'points'.* at offset 4, but .* at 1"),
        (changed(1, "points", np.dtype([("id", "i2"), ("x", "f4")], align=True), 2), r"'points\[0\].id'"),
        (changed(2, "matrix", "i8", (2, 2)), "float64, but its field is int64"),
        (changed(3, "data", "f8"), "pointer"),
        (changed(3, "date", "u8"), "no public member 'date'"),
    ]:
        with pytest.raises(errors.DTypeError, match=words):
            check_layout(dtype, members, "it", True)
    check_layout(changed(3, "date", "u8"), members, "it", False)

    job = Struct(SHAPE, **VALUES).replace(data=bc.asarray(np.zeros(2), device="cpu"))
    with pytest.raises(errors.DTypeError, match="'data' of it is a pointer to float32"):
        job._parts(members, "it")
