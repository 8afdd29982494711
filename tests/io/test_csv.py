import csv
import gzip
import io

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda.io import _csv_cells

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")

CLEAN = "city,people,share\nZürich,1234567,0.25\nNA,-8,1500.5\n"
EXPECTED = {"city": ["Zürich", "NA"], "people": [1234567, -8], "share": [0.25, 1500.5]}
SAVED = {
    "clean": CLEAN,
    "mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "German": "city;people;share\nZürich;1.234.567;0,25\nNA;-8;1.500,5\n",
    "French": "city;people;share\nZürich;1\u202f234\u202f567;0,25\nNA;\u22128;1\u00a0500,5\n",
    "hint": "sep=|\n" + CLEAN.replace(",", "|"),
    "formats": 'city,people,share\nZürich,"1,234,567",$0.25\nNA,(8),"$1,500.50"\n',
    "percentages": 'city,people,share\nZürich,+1234567,25%\nNA,-8,"150,050%"\n',
    "quotes": '"city","people","share"\n"Zürich","1234567","0,25"\n"NA","-8","1500,5"\n"","",""\n',
    "padding": "city , people , share\nZürich, 1234567 , 0.25\nNA, -8 , 1500.5\n  \n\n",
    "title": "Census 2020,,\nExported by me,,\n,,\n" + CLEAN + ",,\n,,\n",
    "bare title": "Census, 2020\n\n" + CLEAN.replace(",", ";"),
    "fields above": "Census:,2020,\nBy:,me,\n,,\n" + CLEAN,
    "spaces after commas": 'people, city, share\n1234567, Zürich, 0.25\n-8, "NA", 1500.5\n',
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.split()),
    "rows that end with a delimiter": CLEAN.replace("5\n", "5,\n"),
}


def read(text, /, *arguments, **options):
    return bc.io.read_csv(io.BytesIO(text if isinstance(text, bytes) else text.encode()), *arguments, **options)


def plain(table):
    return bc.io.to_arrow(table).to_pydict()


@pytest.mark.parametrize("saved", SAVED)
def test_files_as_spreadsheets_save_them(device, saved):
    table = read(SAVED[saved])
    assert (plain(table), table["people"].dtype, table["share"].dtype) == (EXPECTED, np.int64, np.float64)


def test_a_file_that_is_not_utf8():
    with pytest.warns(UserWarning, match="cp1252") as caught:
        assert plain(read(CLEAN.encode("cp1252"))) == EXPECTED
    assert caught[0].filename == __file__
    assert plain(read("x\nжил\n".encode("cp1251"), encoding="cp1251")) == {"x": ["жил"]}
    assert plain(bc.io.read_csv(io.StringIO(CLEAN))) == EXPECTED


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz", "table.csv.xz"])
def test_agrees_with_pandas_both_ways(device, tmp_path, name):
    rng, path = np.random.default_rng(0), tmp_path / name
    words = ["a", 'say "b"', "c,d", "two\nlines", " é "]
    frame = pd.DataFrame(
        {
            "x": rng.standard_normal(300) * 10.0 ** rng.integers(-300, 300, 300),
            "whole": np.round(rng.standard_normal(300)),
            "n": rng.integers(-(2**63), 2**63, 300),
            "u": rng.integers(0, 2**64, 300, "uint64"),
            "flag": rng.random(300) < 0.5,
            'a "word"': rng.choice(words, 300),
        }
    )
    frame.to_csv(path, index=False)
    table = bc.io.read_csv(path)
    pd.testing.assert_frame_equal(bc.io.to_pandas(table), frame, check_exact=True)
    bc.io.write_csv(path, table)
    pd.testing.assert_frame_equal(pd.read_csv(path, converters={"x": float}), frame, check_exact=True)
    assert bc.io.read_csv(path)["whole"].get().tobytes() == frame["whole"].to_numpy().tobytes()


@pytest.mark.parametrize(
    "columns",
    [
        {"s": ["", None, None, "NA"], "n": [1, None, 2, None], "x": [np.nan, None, None, -np.inf]},
        {"alone": [1, None, 2]},
        {"s": ["a;b", "c;d"]},
        {"a": [], "b": []},
    ],
)
def test_nulls_and_text_come_back(columns):
    file = io.StringIO()
    bc.io.write_csv(file, columns)
    assert repr(plain(read(file.getvalue()))) == repr(columns)


def test_text_that_looks_like_numbers_is_not_changed():
    columns = {
        "zip": ["00501", "90210"],
        "id": ["123456789012345678901", "1"],
        "hex": ["0x1F", "0x10"],
        "day": ["01/02/2024", "2024-02-01"],
        "address": ["10.0.0.1", "192.168.1.1"],
        "price": ["$1", "€2"],
        "long": ["9007199254740993", "NaN"],
    }
    text = "\n".join(map(",".join, [columns, *zip(*columns.values(), strict=True)]))
    assert plain(read(text)) == columns
    assert read(text, ["zip"], dtype="i4")["zip"].tolist() == [501, 90210]
    assert plain(read("n\n1\n", dtype={"n": str})) == {"n": ["1"]}
    with pytest.warns(UserWarning, match="'n'.*'-' in row 2") as caught:
        assert plain(read("n\n1\n2\n-\n")) == {"n": ["1", "2", "-"]}
    assert caught[0].filename == __file__
    assert plain(read("n\n1\n-999\n-\n#N/A\n", na_values=["-", -999])) == {"n": [1, None, None, None]}


def test_what_stands_for_a_null():
    table = read("s,n,x\n?,-999,-999.00\nNA,1,0.5\n", na_values=["?", -999.0, 1e30])
    assert plain(table) == {"s": [None, "NA"], "n": [None, 1], "x": [None, 0.5]}


def test_the_decimal_mark_is_one_for_the_file():
    assert plain(read('x,tags\n0.125,"1,2"\n')) == {"x": [0.125], "tags": ["1,2"]}
    assert plain(read('x,tags\n0.125,"1,2"\n', ["tags"])) == {"tags": ["1,2"]}
    assert plain(read("n\tx\n1.250\t0,5\n", ["n"])) == {"n": [1250]}


def test_a_title_is_told_from_a_header():
    for title in "Sales\n", "Sales,,\n":
        assert plain(read(title + "region,2023,2024\nN,1,2\n")) == {"region": ["N"], "2023": [1], "2024": [2]}
    assert plain(read("genres\nDrama|War\nComedy|Crime\n")) == {"genres": ["Drama|War", "Comedy|Crime"]}


def test_rows_of_nulls_do_not_vanish_unsaid():
    text = "a,b\n1,2\n,\n3,4\n"
    with pytest.warns(UserWarning, match="before row 1.*skip_blank_lines") as caught:
        assert plain(read(text)) == plain(read(text, skip_blank_lines=True)) == {"a": [1, 3], "b": [2, 4]}
    assert [each.filename for each in caught] == [__file__]
    assert plain(read(text, skip_blank_lines=False))["a"] == [1, None, 3]
    assert plain(read("a\r\n1\r\n\r\n2\r\n", skip_blank_lines=False)) == {"a": [1, None, 2]}


def test_a_row_of_totals_is_pointed_out():
    with pytest.warns(UserWarning, match="nrows=2"):
        assert read("what,n\na,5\nb,2-\nTotal,3\n")["n"].tolist() == [5, -2, 3]


def test_options(device):
    assert plain(read("1,2\n3,4\n", header=None)) == {"0": [1, 3], "1": [2, 4]}
    assert plain(read("1,2\n3,4\n", header=0)) == {"1": [3], "2": [4]}
    assert plain(read("x\ny\n1,2\n3,4\n", names=["a", "b"], skiprows=2, nrows=1)) == {"a": [1], "b": [2]}
    assert plain(read("a,b\n1,2\n3,4\nthe end\n", ["b"], on_bad_lines="skip")) == {"b": [2, 4]}
    assert plain(read("a:b\n1:2\n3:4\nthe end\n", sep=":", usecols=[1], nrows=2)) == {"b": [2, 4]}
    assert read("+1,2\n", names=[0, 1], dtype={0: "i1"})[0].tolist() == [1]
    assert plain(read("a;b\n1.234;2\n", decimal=",")) == {"a": [1234], "b": [2]}
    assert plain(read("x\n1,5\n2,25\n")) == {"x": [1.5, 2.25]}
    assert list(read(",a,a,a.1,2020\nx,1,2,3,4\n")) == ["Unnamed: 0", "a", "a.2", "a.1", "2020"]
    table = read("a,b,c\n1,0.5,1\n0,,2.0\n", dtype={"a": bool, "b": bc.bfloat16, "c": "u1"}, nulls="nan")
    assert [each.dtype for each in table.values()] == [bool, bc.bfloat16, np.uint8]


@pytest.mark.parametrize(
    ("text", "options", "error", "words"),
    [
        ("", {}, errors.FormatError, "no rows"),
        ("a,b,c\n1,2,3\n\n4,5", {}, errors.FormatError, "line 4 .* 2 fields"),
        ("a,b\nr1,1,2\nr2,3,4\n", {}, errors.FormatError, "line 2 .* 3 fields"),
        ('a,b\n1,x\n2,"cut\n3,y\n', {}, errors.FormatError, "quote near line 3"),
        ('a,b\n"cut,1\n3,y\n', {}, errors.FormatError, "quote near line 2"),
        (b"PK\x03\x04\x14", {}, errors.FormatError, "workbook"),
        (CLEAN.encode("utf-16-le"), {}, errors.FormatError, "encoding="),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, errors.FormatError, "encoding="),
        ("1,2\n3,4\n", {}, errors.ArgumentError, "header=False"),
        ("a;b\n1.234;2\n", {}, errors.ArgumentError, "'a'.*'1.234'.*decimal="),
        ("a\tb\n1,234\t2\n", {}, errors.ArgumentError, "'a'.*'1,234'.*decimal="),
        ('a,b\n1.250,"1,2"\n', {}, errors.ArgumentError, "'a'.*'1.250'.*decimal="),
        ("a,b\n1,2\nthe end\n", {"nrows": 2}, errors.FormatError, "line 3 .* 1 fields"),
        (CLEAN, {"skiprows": [1]}, errors.ArgumentTypeError, "number of rows"),
        ("a\n1\nx\n", {"dtype": float}, errors.FormatError, "'a'.*'x' in row 1"),
        ("a\n300\n", {"dtype": "u1"}, errors.FormatError, "'a'.*uint8"),
        ("a\n1.5\n", {"dtype": int}, errors.FormatError, "'a'.*int64"),
        ("a\n2\n", {"dtype": bool}, errors.FormatError, "'a'.*'2'"),
        (CLEAN, {"text": "error"}, errors.DTypeError, "'city'"),
        (CLEAN, {"dtype": {"town": str}}, KeyError, "'town'"),
        (CLEAN, {"names": ["a"]}, errors.ShapeError, "3 columns"),
        (CLEAN, {"delimiter": r"\s+"}, errors.ArgumentError, "delimiter"),
        (CLEAN, {"encoding": "rot13"}, errors.ArgumentError, "rot13"),
        (CLEAN, {"max_bytes": 10}, errors.LimitError, "max_bytes"),
    ],
)
def test_bad_files_and_arguments(text, options, error, words):
    with pytest.raises(error, match=words) as raised:
        read(text, **options)
    assert isinstance(raised.value, errors.Error)


def test_a_compressed_file_that_is_cut_short_or_huge(tmp_path):
    path, packed = tmp_path / "table.csv.gz", gzip.compress(b"a\n" + b"1\n" * 100_000)
    path.write_bytes(packed[:-20])
    with pytest.raises(errors.FormatError, match="cut short"):
        bc.io.read_csv(path)
    path.write_bytes(packed)
    with pytest.raises(errors.LimitError, match="max_bytes"):
        bc.io.read_csv(path, max_bytes=10_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_pieces_may_end_anywhere(monkeypatch, tmp_path, encoding):
    rng, path, seen = np.random.default_rng(0), tmp_path / "table.csv", []
    cells = {'"a\r\nb"': "a\r\nb", '5" é': '5" é', '"' + "x\n" * 90 + '"': "x\n" * 90, "€": "€"}
    chosen = rng.choice(list(cells), 80).tolist()
    path.write_bytes(("n,s\r\n" + "".join(f"{n},{cell}\r\n" for n, cell in enumerate(chosen))).encode(encoding))
    monkeypatch.setattr(_csv_cells, "PIECE_BYTES", 101)
    monkeypatch.setattr(_csv_cells, "_BLOCK_BYTES", 32)
    table = bc.io.read_csv(path, progress=lambda *amounts: seen.append(amounts))
    assert plain(table) == {"n": list(range(80)), "s": [cells[each] for each in chosen]}
    assert len(seen) > 10 and seen[-1] == (path.stat().st_size,) * 2


def test_gzip_records_the_name_that_was_asked_for(tmp_path):
    bc.io.write_csv(tmp_path / "table.csv.gz", {"x": [1]})
    assert (tmp_path / "table.csv.gz").read_bytes()[10:20] == b"table.csv\0"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")
    with pytest.raises(errors.DTypeError, match="'rows'"):
        bc.io.write_csv(path, {"x": bc.ones(2), "rows": bc.ones((2, 2))})
    assert path.read_text() == "old"


@pytest.mark.parametrize("cell", ["x" * 200_000, "some, words\n" * 15_000 + "end"], ids=["one line", "many lines"])
def test_a_cell_of_the_first_row_may_be_long(cell):
    limit, text = csv.field_size_limit(), f'"{cell}",b\nq,r\n'
    assert plain(read(text)) == {cell: ["q"], "b": ["r"]}
    assert plain(read(text, header=False)) == {"0": [cell, "q"], "1": ["b", "r"]}
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(("text", "line"), [('"a,b\n1,2\n', 1), ('\na,"b\n1,2\n3,4\n', 2)])
def test_a_quote_that_the_header_never_closes_is_an_error(text, line):
    with pytest.raises(errors.FormatError, match=f"quote in line {line} .* never closed"):
        read(text)
