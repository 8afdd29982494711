"""Files, in both directions between SciPy and us."""

import io

import numpy as np
import pytest

import baracuda as bc
from tests.sparse.comparing import assert_same, example, examples, sp, upload

S = bc.sparse
scipy_io = pytest.importorskip("scipy.io")
BANNER = b"%%MatrixMarket matrix coordinate real general\n"


def test_npz_both_ways(device, tmp_path):
    for turn, host in enumerate(examples(0, shapes=[(6, 8), (5,), (2, 3, 2)], dtypes=("float64", "int8", "bool"))):
        S.save_npz(tmp_path / "ours", upload(host), compressed=bool(turn % 2))
        loaded = sp.load_npz(tmp_path / "ours.npz")
        assert isinstance(loaded, sp.sparray)
        assert_same(upload(loaded), host)
        sp.save_npz(stream := io.BytesIO(), host)
        stream.seek(0)
        assert_same(S.load_npz(stream), host)
    sp.save_npz(tmp_path / "dia.npz", banded := sp.diags([1.0, 2.0], [-1, 2], shape=(4, 5)))
    assert_same(S.load_npz(tmp_path / "dia.npz"), banded.tocsr())
    S.save_npz(tmp_path / "half.npz", S.eye(2, dtype="bfloat16"))
    assert S.load_npz(tmp_path / "half.npz").dtype.name == "bfloat16"


def test_damaged_npz_files_are_refused(tmp_path):
    path = tmp_path / "a.npz"
    S.save_npz(path, S.eye(3))
    whole, fields = path.read_bytes(), dict(np.load(path))
    for content in b"", b"text", whole[: len(whole) // 2]:
        path.write_bytes(content)
        with pytest.raises(bc.errors.ArgumentError, match="does not contain a sparse array"):
            S.load_npz(path)
    for change in {"indices": [0, 1, 3]}, {"format": b"lil"}, {"data": np.array([None] * 3)}, {"shape": [2.5, 3]}:
        np.savez(path, **fields | change)
        with pytest.raises(bc.errors.ArgumentError, match="does not contain a sparse array"):
            S.load_npz(path)
    with pytest.raises(FileNotFoundError):
        S.load_npz(tmp_path / "absent.npz")


def test_matrix_market_both_ways(device, tmp_path):
    rng = np.random.default_rng(1)
    for name, dtype in ("a.mtx", "float64"), ("a.mtx.gz", "complex128"), ("a.mtx.bz2", "int64"):
        host = example(rng, "csr", (5, 5), dtype)
        for matrix in host, host + host.T:
            S.mmwrite(tmp_path / name, upload(matrix), comment="a note")
            assert_same(upload(scipy_io.mmread(tmp_path / name, spmatrix=False)), matrix, structure=False)
            assert_same(S.mmread(tmp_path / name), matrix, structure=False)
    S.mmwrite(tmp_path / "dense", bc.asarray([[0.1, 2]]))
    assert S.mmread(tmp_path / "dense.mtx").tolist() == [[0.1, 2]]


def test_every_kind_of_matrix_market_file():
    whole = np.array([[1, 2, 0], [0, 3, 4], [5, 6, 0]])
    matrices = [whole[:2], whole + whole.T, (whole - whole.T) / 2, 1j * (whole - whole.T), whole.astype("uint64")]
    for dense in [*matrices, np.array([[0, 1], [255, 0]], "uint8"), np.zeros((0, 3))]:
        for given in dense, sp.csr_array(dense):
            S.mmwrite(stream := io.BytesIO(), given)
            read = S.mmread(io.StringIO(stream.getvalue().decode()))
            np.testing.assert_array_equal((read.toarray() if sp.issparse(given) else read).get(), dense)
    assert S.mmread(io.BytesIO(BANNER.replace(b"real", b"PATTERN") + b"1 2 1\n1 2\n")).toarray().tolist() == [[0, 1]]


def test_matrix_market_files_as_editors_leave_them(tmp_path):
    plain = BANNER + b"% caf\xe9\n\n 1 2  1\n1\t2 +1.5\n"
    for content in b"\xef\xbb\xbf" + plain, plain.replace(b"\n", b"\r\n"), plain[:-1] + b" ", plain + b"\n% end":
        (tmp_path / "a.mtx").write_bytes(content)
        for source in tmp_path / "a.mtx", io.BytesIO(content):
            assert S.mmread(source).toarray().tolist() == [[0, 1.5]]


def test_damaged_matrix_market_files_are_refused():
    for content, cause in [
        (b"", "should begin"),
        (BANNER.replace(b"real", b"rational"), "'rational'"),
        (BANNER + b"2 -2 1\n", "counts of rows"),
        (BANNER + b"2 2 1\n3 1 1.0\n", "entry 1 is at"),
        (BANNER + b"2 2 1\n0 1 1.0\n", "entry 1 is at"),
        (BANNER + b"2 2 99999999999999\n1 1 1.0\n", "has 1"),
        (BANNER + b"2 2 1\n1 1 1,5\n", "'1,5'"),
        (BANNER + b"2 2 1\n1 1 1.5D+03\n", "'1.5D"),
        (BANNER + b"2 2 1\n1 1 1.5 2\n", "4 were found"),
        (BANNER.replace(b"general", b"symmetric") + b"3 2 0\n", "must be square"),
    ]:
        with pytest.raises(bc.errors.ArgumentError, match=f"does not contain a Matrix Market matrix: .*{cause}"):
            S.mmread(io.BytesIO(content))


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    S.save_npz(tmp_path / "a.npz", S.eye(2))
    S.mmwrite(tmp_path / "a.mtx", S.eye(2))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def full_disk(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        S.save_npz(tmp_path / "a.npz", S.eye(3))
    with pytest.raises(ValueError, match="field"):
        S.mmwrite(tmp_path / "a.mtx", S.eye(3), field="quaternion")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
