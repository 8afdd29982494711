"""Columns to and from Arrow, pandas, cuDF and Parquet."""

import datetime
import io
import struct

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pd = pytest.importorskip("pandas")


def mixed():
    numbers = {name: np.array([1, 0, 3], name) for name in ("bool", "int8", "uint16", "int64", "float32")}
    return pd.DataFrame(
        numbers
        | {
            "large": np.array([2**64 - 1, 0, 2**53 + 1], "uint64"),
            "special": [np.nan, -np.inf, -0.0],
            "count": pd.array([2**62 + 1, None, 3], "Int64"),
            "flag": pd.array([True, False, None], "boolean"),
            "city": ["Zürich", None, "NA"],
            "size": pd.Categorical(["S", "L", None], ["S", "M", "L"], ordered=True),
            "when": pd.to_datetime(["2024-02-29", None, "1969-01-01"], utc=True).as_unit("us"),
        }
    )


@pytest.mark.parametrize("text", ["keep", "codes"])
def test_pandas_there_and_back(device, text):
    frame = mixed()
    table = bc.io.from_pandas(frame, text=text)
    assert {table[name].device for name in ("bool", "large", "special")} == {table["count"].values.device, device} - {
        "cuda"
    }
    assert int((table["int8"] * table["uint16"]).sum()) == 10
    back = bc.io.to_pandas(table)
    if text == "codes":
        assert table["size"].codes.tolist() == [0, 2, -1]
        assert table["city"].categories.to_pylist() == ["Zürich", "NA"]
        with pytest.raises(TypeError, match="codes"):
            bc.where(table["city"] == "NA", 1, 0)
        back["city"] = back["city"].astype("str")
    pd.testing.assert_frame_equal(back, frame)


def test_a_table_is_a_copy_and_keeps_an_index(device):
    frame = pd.DataFrame({"x": [1.0, 2.0], 7: [1j, 2]}, pd.Index([10, 5], name="id"))
    table = bc.io.from_pandas(frame)
    table["x"] += 1
    assert (list(table), table["id"].tolist(), table[7].tolist()) == (["id", "x", 7], [10, 5], [1j, 2])
    assert frame["x"].tolist() == [1, 2]
    source = pa.table({"x": [1.0, 2.0]})
    bc.io.from_arrow(source)["x"][...] = 0
    assert source["x"].to_pylist() == [1, 2]


def test_parquet_agrees_with_pandas_both_ways(device, tmp_path):
    frame, path = mixed().assign(special=[1.5, -np.inf, -0.0]), tmp_path / "table.parquet"
    frame.to_parquet(path, row_group_size=2)
    table = bc.io.read_parquet(path)
    pd.testing.assert_frame_equal(bc.io.to_pandas(table), frame)
    bc.io.write_parquet(path, table, compression="zstd")
    pd.testing.assert_frame_equal(pd.read_parquet(path, dtype_backend="numpy_nullable"), frame, check_dtype=False)
    assert list(bc.io.read_parquet(path, ["large", "int8"])) == ["large", "int8"]


def test_an_index_that_pandas_stores_as_a_range_is_kept():
    frame, file = pd.DataFrame({"x": [1, 2]}, pd.RangeIndex(2030, 2010, -10, name="year")), io.BytesIO()
    frame.to_parquet(file)
    for table in bc.io.read_parquet(file), bc.io.from_arrow(pa.table(frame)):
        assert bc.io.to_arrow(table).to_pydict() == {"year": [2030, 2020], "x": [1, 2]}
    assert bc.io.read_parquet(file, ["year"])["year"].tolist() == [2030, 2020]
    assert list(bc.io.from_arrow(pa.table(frame).slice(1))) == ["x"]  # the note is stale


@pytest.mark.parametrize("rows", [0, 5])
def test_views_vectors_and_tensors(device, rows):
    block, file = bc.arange(rows * 12.0).reshape(rows, 3, 4), io.BytesIO()
    table = {"a.b": block[::-1, 1, 2], "half": block[:, 0, 0].astype("f2"), "rows": block[:, :, 0], "all": block + 1}
    bc.io.write_parquet(file, table)
    for back in (bc.io.read_parquet(file), bc.io.from_arrow(bc.io.to_arrow(table))):
        for name, column in table.items():
            np.testing.assert_array_equal(back[name].get(), column.get(), strict=True)


def test_nulls_are_kept_or_refused_by_name(device):
    chunks = pa.chunked_array([pa.array([9, 1, None])[1:], [3]])
    source = pa.table({"n": chunks, "x": [np.nan, None, 2], "id": [2**53 + 1, None, 0], "none": [None] * 3})
    kept = bc.io.from_arrow(source)
    assert (kept["n"].filled(-1).tolist(), kept["n"].dropna().tolist()) == ([1, -1, 3], [1, 3])
    assert kept["x"].valid.tolist() == [True, False, True]
    assert repr(bc.io.to_arrow(kept).to_pydict()) == repr(source.to_pydict())
    for misuse in (bc.sum, np.asarray, lambda n: n.mean(), lambda n: n == 1, lambda n: 1 + n, lambda n: bc.ones(3) * n):
        with pytest.raises(TypeError, match="'n' has nulls"):
            misuse(kept["n"])
    np.testing.assert_array_equal(bc.io.from_arrow(source, ["n"], nulls="nan")["n"].get(), [1, np.nan, 3])
    with pytest.raises(errors.ArgumentError, match=r"'id'.*round"):
        bc.io.from_arrow(source, nulls="nan")
    with pytest.raises(errors.ArgumentError, match="'n' has 1 nulls, the first in row 1"):
        bc.io.from_arrow(source, nulls="error")


def test_what_no_array_holds_is_kept_or_refused_by_name():
    source = pa.table(
        {
            "day": [datetime.date(2020, 1, 1)],
            "ragged": [[1, 2]],
            "holed": pa.array([[1, None]], pa.list_(pa.int8(), 2)),
            "money": pa.array([1]).cast(pa.decimal128(30, 2)),
        }
    )
    assert bc.io.to_arrow(bc.io.from_arrow(source, text="codes")).equals(source)
    for name in source.column_names:
        with pytest.raises(errors.DTypeError, match=f"'{name}' holds"):
            bc.io.from_arrow(source, [name], text="error")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: bc.io.to_arrow({"a": bc.ones(2), "b": [1]}), errors.ShapeError, "'a' has 2, 'b' has 1"),
        (lambda: bc.io.to_pandas({"a": bc.ones(2), "b": [1]}), errors.ShapeError, "'a' has 2, 'b' has 1"),
        (lambda: bc.io.to_arrow({"z": bc.ones(2, complex)}), errors.DTypeError, "'z'"),
        (lambda: bc.io.to_pandas({"h": bc.ones(2, bc.bfloat16)}), errors.DTypeError, "'h'"),
        (lambda: bc.io.to_arrow({"s": bc.ones(2).sum()}), errors.ShapeError, "'s'"),
        (lambda: bc.io.to_arrow({"s": "text"}), errors.ShapeError, "'s'"),
        (lambda: bc.io.to_arrow({"m": [1, "a"]}), errors.DTypeError, "'m'"),
        (lambda: bc.io.to_arrow({"n": [2**70]}), errors.DTypeError, "'n'"),
        (lambda: bc.io.to_arrow({1: [1], "1": [1]}), errors.ArgumentError, "named '1'"),
        (lambda: bc.io.to_arrow(bc.ones(2)), errors.ArgumentTypeError, "dict"),
        (lambda: bc.io.from_arrow({"a": [1]}), errors.ArgumentTypeError, "dict"),
        (lambda: bc.io.from_arrow(pa.table({"a": [1]}), ["b"]), KeyError, "no column 'b'; the table has 'a'"),
        (lambda: bc.io.from_arrow(pa.table({"a": [1]}), nulls="drop"), errors.ArgumentError, "nulls"),
        (lambda: bc.io.from_pandas(pd.DataFrame({"m": [1, "a"]})), errors.DTypeError, "'m'"),
        (lambda: bc.io.from_pandas(pd.DataFrame([[1, 2]], columns=["a", "a"])), errors.ArgumentError, "named 'a'"),
    ],
)
def test_bad_tables(call, error, words):
    with pytest.raises(error, match=words) as raised:
        call()
    assert isinstance(raised.value, errors.Error)


def test_damaged_parquet_is_an_error_or_reads_the_same(device):
    file, rng = io.BytesIO(), np.random.default_rng(0)
    values = rng.random(500)
    bc.io.write_parquet(file, {"x": values})
    whole = file.getvalue()
    for data in (b"", b"x,y\n1,2\n", whole[:4], whole[:-1], whole[100:]):
        with pytest.raises(errors.FormatError):
            bc.io.read_parquet(io.BytesIO(data))
    refused = 0
    for place in rng.integers(len(whole) - struct.unpack("<i", whole[-8:-4])[0] - 8, size=60):
        try:
            read = bc.io.read_parquet(io.BytesIO(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :]))
        except errors.FormatError:
            refused += 1
        else:
            assert read["x"].tolist() == values.tolist()
    assert refused > 50
    assert bc.io.read_parquet(file)["x"].tolist() == values.tolist()


def test_parquet_that_would_be_huge_is_refused():
    file = io.BytesIO()
    words = pa.DictionaryArray.from_arrays(np.zeros(1000, "i4"), ["w" * 1000]).cast(pa.string())
    pq.write_table(pa.table({"zero": np.zeros(1000), "word": words}), file)
    for name, limit, enough in (("zero", 7999, 9000), ("word", 100_000, 2_000_000)):
        with pytest.raises(errors.LimitError, match="max_bytes"):
            bc.io.read_parquet(file, [name], max_bytes=limit)
        assert len(bc.io.read_parquet(file, [name], max_bytes=enough)[name]) == 1000


def test_a_failed_write_leaves_the_old_file_and_a_read_reports_progress(tmp_path):
    path, seen = tmp_path / "table.parquet", []
    bc.io.write_parquet(path, {"x": bc.arange(100_000)})
    with pytest.raises(errors.ArgumentError, match="rar"):
        bc.io.write_parquet(path, {"x": bc.arange(3)}, compression="rar")
    assert len(bc.io.read_parquet(path, progress=lambda *amounts: seen.append(amounts))["x"]) == 100_000
    assert seen == [(65_536, 100_000), (100_000, 100_000)]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.gpu
def test_cudf_there_and_back():
    cudf = pytest.importorskip("cudf")
    frame = cudf.DataFrame({"x": [1.5, 2.5], "n": [1, None], "s": ["a", None]})
    table = bc.io.from_cudf(frame)
    assert (table["x"].tolist(), table["n"].valid.tolist()) == ([1.5, 2.5], [True, False])
    assert bc.io.to_cudf(table).to_arrow().to_pydict() == frame.to_arrow().to_pydict()
