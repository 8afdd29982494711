"""An array's HTML, and what it costs to make."""

import base64
import struct
import zlib

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda._array import peeking
from baracuda._engine.recipes import Recipe
from tests.inspection.markup import cells, parse, words


def picture(root):
    """Return the heat map's places in its palette, and their colours."""
    (image,) = root.iter("img")
    data, chunks = base64.b64decode(image.get("src").partition(",")[2])[8:], {}
    while data:
        (length,) = struct.unpack(">I", data[:4])
        assert struct.unpack(">I", data[8 + length : 12 + length]) == (zlib.crc32(data[4 : 8 + length]),)
        chunks[data[4:8]], data = data[8 : 8 + length], data[12 + length :]
    width, height = struct.unpack(">II", chunks[b"IHDR"][:8])
    levels = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), "u1").reshape(height, width + 1)[:, 1:]
    return levels, np.frombuffer(chunks[b"PLTE"], "u1").reshape(256, 3)[levels]


def shown(root):
    rows = [[each for each in row if each not in "…⋮"] for row in cells(root, ["td"])]
    return np.array([[complex(each.replace(" ", "")) for each in row] for row in rows if row])


def test_a_matrix_gives_its_facts_corners_and_picture(device):
    host = np.arange(600, dtype="i4").reshape(20, 30)
    root = parse(bc.asarray(host)._repr_html_())
    assert f"shape (20, 30) · int32 · {device} · 600 elements · 2.40 kB" in words(root)
    assert cells(root)[0] == ["", "0", "1", "2", "…", "27", "28", "29"]
    assert cells(root)[-1] == ["19", "570", "571", "572", "…", "597", "598", "599"]
    np.testing.assert_array_equal(picture(root)[0], np.rint(host / 599 * 252))


def test_views_show_their_own_elements(device):
    host = np.arange(900 * 700).reshape(900, 700)
    array = bc.asarray(host)
    for view in (lambda x: x.T, lambda x: x[::-2, 5:], lambda x: x[3:5], lambda x: x[:, 7:8], lambda x: x[400:, :8]):
        expected = view(host)
        rows, columns = (list(range(n)) if n <= 8 else [0, 1, 2, -3, -2, -1] for n in expected.shape)
        np.testing.assert_array_equal(shown(parse(view(array)._repr_html_())), expected[np.ix_(rows, columns)])


@pytest.mark.parametrize(
    ("shape", "elements"),
    [
        ((), 1),
        ((0, 5), 0),
        ((12,), 12),
        ((5000,), 10),
        ((30, 40), 1200),
        ((1000, 448), 200 * 224 + 36),
        ((9, 4, 5), 20),
    ],
)
def test_only_what_is_shown_is_downloaded(device, shape, elements):
    array = bc.asarray(np.ones(shape, "f4"))
    with bc.profile() as p:
        parse(array._repr_html_())
    assert p.transferred_bytes == 4 * elements


@pytest.mark.parametrize(
    ("shape", "index"),
    [((4, 5, 6), "0, :, :"), ((9, 8, 3), ":, :, 0"), ((2, 7, 1, 6, 1), "0, :, 0, :, 0"), ((7, 1, 1), ":, 0, :")],
)
def test_more_axes_show_one_plane(shape, index):
    host = np.arange(np.prod(shape)).reshape(shape)
    root = parse(bc.asarray(host)._repr_html_())
    assert f"showing [{index}]" in words(root)
    assert shown(root)[-1, -1] == eval(f"host[{index}]")[-1, -1]


def test_values_that_are_not_finite_have_colours_of_their_own():
    root = parse(bc.asarray([[np.nan, np.inf, -np.inf], [1.0, 2.0, 3.0]])._repr_html_())
    levels, colours = picture(root)
    assert levels[1].tolist() == [0, 126, 252]
    assert len({tuple(each) for each in colours.reshape(-1, 3)}) == 6
    assert words(root).split()[-5:] == ["1", "3", "nan", "inf", "-inf"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "levels", "legend"),
    [
        ([-2.0, 0.0, 1.0], [0, 126, 189], "-2 2"),
        ([7, 7, 7], [126] * 3, "7"),
        ([np.nan] * 3, [253] * 3, "nan"),
        ([True, True, True], [252] * 3, "False True"),
        ([3 + 4j, 0, 2.5j], [252, 0, 126], "0 5 absolute values"),
        ([-1.7e308, 0, 1.7e308], [0, 126, 252], "-1.7e+308 1.7e+308"),
        ([0, 5e-324, 1e-323], [0, 126, 252], "0 9.88e-324"),
        ([1.0, 1.000001, 1.000002], [0, 126, 252], "1 1.000002"),
        (np.array([0, 2**63, 2**64 - 1], "u8"), [0, 126, 252], "0 1.84e+19"),
        (np.array([0, 1, 2], ml_dtypes.bfloat16), [0, 126, 252], "0 2"),
        (np.array([0, 1, np.nan], ml_dtypes.float8_e4m3fn), [0, 252, 253], "0 1 nan"),
    ],
)
def test_scales(values, levels, legend):
    root = parse(bc.asarray(np.asarray(values)[None])._repr_html_())
    assert picture(root)[0].tolist() == [levels]
    assert " ".join(words(root).split()).endswith(legend)


def test_scalars_selections_and_print_options():
    array = bc.asarray([1.5, -2.0, 1 / 3])
    assert words(parse(array[0]._repr_html_())).startswith("1.5 scalar · float64")
    assert cells(parse(array[array > 0]._repr_html_()))[1] == ["1.5000", "0.3333"]
    with np.printoptions(precision=1, threshold=0, edgeitems=1, linewidth=5):
        assert cells(parse(array._repr_html_()))[1] == ["1.5", "-2.0", "0.3"]
    with np.printoptions(formatter={"float": lambda value: "<b>"}):
        assert cells(parse(array._repr_html_()))[1] == ["<b>"] * 3


@pytest.mark.parametrize("like_cpu", [False, True])
def test_looking_at_a_pending_array_never_stores_it(new_engine, like_cpu):
    new_engine(like_cpu)
    row = bc.asarray(np.arange(3000.0))
    table = row[:, None] * 10_000 + row
    assert table.size >= peeking._LEAVE_FROM
    with bc.profile() as p:
        for _ in range(2):
            assert shown(parse(table._repr_html_()))[-1, 0] == 29_990_000
            assert "2.9992999e+07" in repr(table)
    assert type(table._buffer.note) is Recipe
    assert p.peak_bytes < table.nbytes / 20


def test_a_pending_array_is_shown_as_it_is_now(engine, monkeypatch):
    monkeypatch.setattr(peeking, "_LEAVE_FROM", 0)
    row = bc.asarray(np.arange(200.0))
    table = row[:, None] + row
    repr(table)
    row += 1000
    assert shown(parse(table[1:]._repr_html_()))[0, 0] == 1
    table = row[:, None] + row
    repr(table)
    table[0, 0] = -1
    assert shown(parse(table._repr_html_()))[0, :2].tolist() == [-1, 2001]


def test_an_array_larger_than_any_device_can_be_shown(device):
    row = bc.arange(1_000_000)
    root = parse((row[:, None] - row)._repr_html_())
    assert "8.00 TB" in words(root)
    assert shown(root)[[0, -1]].real.tolist() == [
        [0, -1, -2, -999_997, -999_998, -999_999],
        [999_999, 999_998, 999_997, 2, 1, 0],
    ]


def test_values_that_differ_are_not_shown_alike(device):
    assert ">0.3333<" in bc.asarray([1 / 3, 0.5])._repr_html_()
    assert ">1.00002<" in bc.asarray([1.00001, 1.00002])._repr_html_()
    with np.printoptions(precision=11):
        assert ">0.33333333333<" in bc.asarray([1 / 3, 0.5])._repr_html_()


def test_an_array_that_cannot_be_computed_leaves_its_error_to_the_text(device):
    bc.release_memory()
    with bc.set_memory_limit(0):
        array = bc.sort(bc.arange(1 << 21))
        assert array._repr_html_() is None
        with pytest.raises(MemoryError):
            repr(array)
