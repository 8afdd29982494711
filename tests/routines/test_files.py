import gzip
import io
import pickle
import re

import numpy as np
import pytest

import baracuda as bc
from baracuda.dtypes import FACTS
from baracuda.errors import ArgumentError, DTypeError
from tests.compare import assert_same, cases, compare, noise, sample

LAYOUTS = cases(lambda a: a, lambda a: a.T, lambda a: a[::-1, ::2], lambda a: a[:0], lambda a: a[1, 2, ...])


@pytest.mark.parametrize("view", LAYOUTS)
def test_save_writes_what_numpy_writes(device, view):
    host, ours, theirs = noise((3, 4), "f4"), io.BytesIO(), io.BytesIO()
    bc.save(ours, view(bc.asarray(host)))
    np.save(theirs, view(host))
    assert ours.getvalue() == theirs.getvalue()
    compare(lambda xp: xp.load(io.BytesIO(theirs.getvalue())))


@pytest.mark.parametrize("dtype", FACTS, ids=str)
def test_every_dtype_comes_back_as_itself(device, dtype, tmp_path):
    host = np.asfortranarray(noise((3, 4)).astype(dtype))
    bc.save(tmp_path / "one", bc.asarray(host))
    bc.savez_compressed(tmp_path / "many", bc.asarray(host), point=bc.asarray(host[0, 0]))
    for xp in np, bc:
        with xp.load(tmp_path / "many.npz") as archive:
            for got, want in (
                (xp.load(tmp_path / "one.npy"), host),
                (archive["arr_0"], host),
                (archive["point"], host[0, 0]),
            ):
                assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


def test_a_big_endian_file_gives_native_values(device, tmp_path):
    np.save(tmp_path / "big.npy", np.arange(5, dtype=">i4"))
    assert_same(bc.load(tmp_path / "big.npy").get(), np.arange(5, dtype="i4"))


def test_an_archive_is_a_lazy_mapping(device, tmp_path):
    path = tmp_path / "data.npz"
    bc.savez(path, bc.arange(3), name="text", rows=[[1, 2]])
    with bc.profile() as profile, bc.load(path) as archive:
        assert (archive.files, len(archive), "rows" in archive, "other" in archive) == (
            ["name", "rows", "arr_0"],
            3,
            True,
            False,
        )
        assert profile.transfers == 0
        assert (archive["arr_0"].device, archive.f.rows.tolist(), archive.get("other")) == (device, [[1, 2]], None)
        assert not hasattr(archive.f, "other")
        with pytest.raises(DTypeError, match="strings"):
            archive["name"]
    assert np.load(path)["name"] == "text"


def test_a_mapped_file_is_copied_and_never_written(device, tmp_path):
    path = tmp_path / "mapped.npy"
    np.save(path, np.arange(4.0))
    assert not bc.load(path, "r").flags.writeable
    bc.load(path, "c")[0] = 9
    assert bc.load(path, "r").tolist() == [0, 1, 2, 3]
    for mode in "r+", "w+":
        with pytest.raises(ArgumentError, match="cannot reach the file"):
            bc.load(path, mode)


def test_pickles_are_neither_written_nor_read_unless_asked(device, tmp_path):
    path = tmp_path / "objects.npy"
    bc.save(path, {"a": 1}, allow_pickle=True)
    assert bc.load(path, allow_pickle=True).item() == {"a": 1}
    with pytest.raises(ArgumentError, match="allow_pickle"):
        bc.load(path)
    with pytest.raises(ArgumentError, match="pickle"):
        bc.load(io.BytesIO(pickle.dumps(bc.ones(2))))


@pytest.mark.parametrize(
    "refused",
    cases(
        lambda path: bc.save(path, {"a": 1}),
        lambda path: bc.savez(path, bc.ones(2), other=None),
        lambda path: bc.savez(path, bc.ones(2), arr_0=bc.ones(2)),
        lambda path: bc.savetxt(path, bc.ones((2, 2, 2))),
    ),
)
@pytest.mark.parametrize("name", ["kept.npy", "kept.npz"])
def test_a_refused_write_leaves_the_file_alone(device, tmp_path, refused, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(ArgumentError):
        refused(tmp_path / name)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["precious"]


def test_a_damaged_or_untyped_file_is_explained(device, tmp_path):
    path = tmp_path / "odd.npy"
    np.save(path, np.ones(50, bc.bfloat16))
    with pytest.raises(DTypeError, match="view"):
        bc.load(path)
    np.save(path, np.ones(50))
    path.write_bytes(path.read_bytes()[:-9])
    compare(lambda xp: xp.load(path), raises=True)


def test_raw_files(device, tmp_path):
    def round_trip(xp, a):
        path = tmp_path / xp.__name__
        a.T.tofile(path)
        binary = xp.fromfile(path, a.dtype, 4, offset=4)
        a.tofile(path, sep=",", format="%d")
        return binary, xp.fromfile(path, int, sep=","), xp.fromstring(path.read_text(), "f4", sep=",")

    compare(round_trip, sample((2, 3), "i2"))


@pytest.mark.parametrize("dtype", ["f8", "i4", "c16"])
def test_savetxt_writes_what_numpy_writes(device, dtype):
    def write(xp, a):
        text = io.StringIO()
        xp.savetxt(text, a, delimiter=",", header="x,y")
        return text.getvalue(), xp.loadtxt(io.StringIO(text.getvalue()), complex, delimiter=",")

    compare(write, (noise((3, 2)) * 9).astype(dtype))


TABLE = "# a heading\n1,2.5,3\n4,5,6e1\n"


@pytest.mark.parametrize("reader", ["loadtxt", "genfromtxt"])
@pytest.mark.parametrize(
    "options", [{}, {"usecols": (2, 0), "unpack": True}, {"usecols": 0, "dtype": "i2", "ndmin": 2}, {"max_rows": 1}]
)
def test_tables(device, reader, options):
    compare(lambda xp: getattr(xp, reader)(io.StringIO(TABLE), delimiter=",", **options), layout=False)


@pytest.mark.parametrize("reader", [bc.loadtxt, bc.genfromtxt])
@pytest.mark.parametrize(("encoding", "default"), [(None, "utf-8"), (None, "cp1252"), ("utf-8", "cp1252")])
@pytest.mark.parametrize("name", ["saved.csv", "saved.csv.gz"])
def test_a_spreadsheets_file_reads_like_a_clean_one(device, tmp_path, monkeypatch, reader, encoding, name, default):
    monkeypatch.setattr("locale.getpreferredencoding", lambda *_: default)
    content = "1,2\r\n3,4\r\n\r\n".encode("utf-8-sig")
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert reader(tmp_path / name, delimiter=",", encoding=encoding).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"1;2\n", "'1;2'.*delimiter="),
        (b"x y\n1 2\n", "'x'.*skiprows="),
        ("1 2\n".encode("utf-16"), "encoding="),
        ("1 2\n".encode("utf-16-le"), "encoding="),
    ],
)
def test_an_unreadable_table_names_the_cause(device, tmp_path, content, advice):
    (tmp_path / "table.txt").write_bytes(content)
    with pytest.raises(ArgumentError, match=advice):
        bc.loadtxt(tmp_path / "table.txt", encoding="utf-8")


@pytest.mark.parametrize("reader", [bc.loadtxt, bc.genfromtxt])
@pytest.mark.parametrize("opened", [io.StringIO, str.splitlines, lambda text: io.BytesIO(text.encode())])
def test_a_byte_order_mark_is_skipped_in_an_open_file(device, reader, opened):
    assert reader(opened("\ufeff1,2\r\n3,4\r\n"), delimiter=",").tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("reader", [bc.loadtxt, bc.genfromtxt])
def test_an_open_file_is_read_no_further_than_asked(device, reader):
    text = io.StringIO("1 2\n3 4\n5 6\n")
    assert [reader(text, max_rows=1).tolist(), reader(text, max_rows=1).tolist()] == [[1, 2], [3, 4]]
    assert text.read() == "5 6\n"


@pytest.mark.parametrize("reader", [bc.loadtxt, bc.genfromtxt])
def test_a_row_that_begins_with_a_spreadsheets_error_is_not_dropped_silently(tmp_path, reader):
    content = b"# x,y\n1,2\n#N/A,4\n#DIV/0!,6\n"
    (tmp_path / "sheet.csv").write_bytes(content)
    (tmp_path / "sheet.csv.gz").write_bytes(gzip.compress(content))
    for source in tmp_path / "sheet.csv", tmp_path / "sheet.csv.gz", io.BytesIO(content):
        with pytest.warns(UserWarning, match="'#N/A,4' is left out") as caught:
            assert reader(source, delimiter=",").tolist() == [1, 2]
        assert [each.filename for each in caught] == [__file__]
    assert bc.genfromtxt(tmp_path / "sheet.csv", delimiter=",", comments=None)[1:, 1].tolist() == [2, 4, 6]


@pytest.mark.parametrize("spelled", [str, str.encode])
def test_white_space_is_no_number(spelled):
    assert bc.fromstring(spelled("1, 2,\r\n"), sep=",").tolist() == [1, 2]
    assert bc.fromstring(spelled(" \n"), int, sep=" ").tolist() == []
    if np.lib.NumpyVersion(np.__version__) >= "2.3.0":  # before, NumPy only warns
        with pytest.raises(ArgumentError, match="unmatched data"):
            bc.fromstring(spelled("1, ,2"), sep=",")


@pytest.mark.parametrize("reader", [bc.loadtxt, bc.genfromtxt])
def test_uneven_rows_and_empty_files_are_explained(device, tmp_path, reader):
    with pytest.raises(ArgumentError, match="commas inside numbers"):
        reader(["1,2", "3,4,000"], delimiter=",")
    (tmp_path / "empty.csv").touch()
    with pytest.warns(UserWarning, match=r"empty\.csv"):
        assert not reader(tmp_path / "empty.csv").size


@pytest.mark.parametrize("field", ["1,5", '"2"', "\N{MINUS SIGN}3", "(4)", "5\t6", "1,5e-3"])
@pytest.mark.parametrize("dtype", [float, int])
def test_genfromtxt_names_a_number_that_it_drops(device, field, dtype):
    rows = ["1;2", f"3;{field}"]
    with pytest.warns(UserWarning, match=re.escape(repr(field))) as caught:
        assert_same(bc.genfromtxt(rows, dtype, delimiter=";").get(), np.genfromtxt(rows, dtype, delimiter=";"))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_genfromtxt_is_quiet_about_ordinary_gaps(device):
    rows = ["2024-01-01", "x1;e2;day", "1;;1/2", "n/a;nan;1/3", "-;1e3;1/4", "1-2;3-4;"]
    assert bc.isnan(bc.genfromtxt(rows, delimiter=";", skip_header=1, skip_footer=1, usecols=(0, 1))).sum() == 6
    assert bc.genfromtxt(["1,5;2"], delimiter=";", filling_values=np.nan)[1] == 2


def test_separated_numbers_may_have_a_byte_order_mark(device, tmp_path):
    text = "\ufeff1, 2,\r\n3\r\n"
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert bc.fromfile(tmp_path / "list.txt", sep=",").tolist() == bc.fromstring(text, sep=",").tolist() == [1, 2, 3]


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="NumPy only warns of unmatched data")
@pytest.mark.parametrize(
    ("content", "cause"), [(b"x,1", "'x'"), (b"1,2\n3,4", r"'2\\n3'.*loadtxt"), ("1,2".encode("utf-16"), "UTF-8")]
)
def test_unreadable_separated_numbers_name_the_cause(device, tmp_path, content, cause):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(ArgumentError, match=cause):
        bc.fromfile(tmp_path / "list.txt", sep=",")
    with pytest.raises(ArgumentError, match=cause):
        bc.fromstring(content, sep=",")


def test_missing_values_and_what_a_device_cannot_hold(device):
    compare(lambda xp: xp.genfromtxt(["1,,3", ",5,x"], delimiter=","))
    compare(lambda xp: xp.genfromtxt(["1,,3"], int, delimiter=",", filling_values=-7))
    for options in {"names": True}, {"usemask": True}, {"dtype": str}:
        with pytest.raises(DTypeError):
            bc.genfromtxt(["a b", "1 2"], **options)
