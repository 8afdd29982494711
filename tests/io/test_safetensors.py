import contextlib
import io
import json

import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError, DTypeError, FormatError, LimitError
from baracuda.io import load_safetensors, safe_open, save_safetensors
from baracuda.io._safetensors_header import DTYPES
from tests.io.ways import MIB, Trickle, random_bytes, same_bytes


def every_dtype():
    hosts = {code: random_bytes(15 * dtype.itemsize).view(dtype).reshape(3, 5) for code, dtype in DTYPES.items()}
    return hosts | {"BOOL": np.eye(3, dtype=bool), "empty": np.zeros((0, 3), "f4"), "pöint": np.array(2.5)}


def contents(tensors, metadata=None):
    save_safetensors(stream := io.BytesIO(), tensors, metadata)
    return stream.getvalue()


def crafted(fields, data=b""):
    text = fields if isinstance(fields, bytes) else json.dumps(fields).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(begin=0, end=4, dtype="F32", shape=(1,)):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def assert_holds(loaded, hosts):
    assert list(loaded) == list(hosts)
    assert [name for name, host in hosts.items() if not same_bytes(loaded[name], host)] == []


def test_every_dtype_and_layout_comes_back(any_method, tmp_path):
    hosts = every_dtype() | {"large": random_bytes(2 * MIB + 1)}
    tensors = {name: bc.asarray(host) for name, host in hosts.items()}
    for name, view in {"turned": lambda a: a["F32"].T, "stepped": lambda a: a["I16"][::-1, ::2]}.items():
        hosts[name], tensors[name] = view(hosts), view(tensors)
    tensors["F64"], tensors["I32"] = hosts["F64"].astype(">f8"), hosts["I32"]  # the host's arrays serve too
    save_safetensors(path := tmp_path / "x", tensors, {"by": "ünï"}, method=any_method)
    assert_holds(load_safetensors(path, method=any_method), hosts)
    save_safetensors(pipe := Trickle(), tensors, {"by": "ünï"})
    assert pipe.inner.getvalue() == path.read_bytes()
    for source in path.read_bytes(), Trickle(path.read_bytes()):
        assert_holds(load_safetensors(source), hosts)


def test_the_safetensors_package_reads_ours_and_we_read_its(device, tmp_path):
    theirs = pytest.importorskip("safetensors.numpy")
    hosts = {name: host for name, host in every_dtype().items() if host.dtype.isbuiltin != 2}
    save_safetensors({name: bc.asarray(host) for name, host in hosts.items()}, tmp_path / "ours", {"k": "v"})
    with theirs.safe_open(tmp_path / "ours", "np") as file:
        assert file.metadata() == {"k": "v"}
        assert_holds({name: bc.asarray(file.get_tensor(name)) for name in hosts}, hosts)
    theirs.save_file(hosts, tmp_path / "theirs", {"k": "v"})
    with safe_open(tmp_path / "theirs") as file:
        assert (file.metadata(), set(file)) == ({"k": "v"}, set(hosts))
        assert_holds(file.get_tensors(hosts), hosts)


def test_pytorch_sees_the_same_values_in_every_dtype(tmp_path):
    torch, theirs = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    names = [dtype.name for code, dtype in DTYPES.items() if code in theirs._TYPES]
    hosts = {name: np.array([[0, 1.5], [6, 3]]).astype(name) for name in names}
    tensors = {name: torch.tensor(host.tolist(), dtype=getattr(torch, name)) for name, host in hosts.items()}
    assert_holds(load_safetensors(theirs.save(tensors), names), hosts)
    for given in {name: bc.asarray(host) for name, host in hosts.items()}, tensors:
        back = theirs.load(contents(given))
        assert {name: (each.dtype, each.tolist()) for name, each in back.items()} == {
            name: (each.dtype, each.tolist()) for name, each in tensors.items()
        }


def test_many_small_tensors_are_one_transfer_and_share_no_memory(method, tmp_path):
    hosts = {f"layer.{number}": random_bytes(number % 50 * 4, number).view("i4") for number in range(400)}
    save_safetensors(tmp_path / "x", {name: bc.asarray(host) for name, host in hosts.items()}, method=method)
    with bc.profile() as profile:
        loaded = load_safetensors(tmp_path / "x", method=method)
    assert (profile.transfers, profile.launches) == (1, 0) and all(each.flags.owndata for each in loaded.values())
    assert_holds(loaded, hosts)


def test_only_what_is_asked_for_is_read(method, tmp_path):
    hosts = {name: np.arange(24, dtype="i4").reshape(6, 4) + ord(name) for name in "abc"}
    save_safetensors(path := tmp_path / "x", hosts)
    assert_holds(load_safetensors(path, ["c", "a"], method=method), {name: hosts[name] for name in "ca"})
    assert_holds(load_safetensors(Trickle(path.read_bytes()), "b"), {"b": hosts["b"]})
    read = []
    with safe_open(path, method=method, progress=lambda done, total: read.append(total)) as file:
        rows = file.get_slice("b")
        assert (len(file), "b" in file, file.get("d"), file.metadata()) == (3, True, None, None)
        assert (rows.get_shape(), rows.get_dtype(), read) == ([6, 4], "I32", [])
        assert same_bytes(rows[2:4, 1], hosts["b"][2:4, 1]) and read == [32]
        for key in np.s_[
            -1, ::-2, 4:0:-3, 9:, ..., (), (1, 2), (..., 1), [0, 2], (slice(1, 3), [0, 3]), None, (2, [1])
        ]:
            assert same_bytes(rows[key], hosts["b"][key]), key
        with pytest.raises(IndexError):
            rows[6]
        with pytest.raises(KeyError, match="no tensor named 'd'"):
            file.get_tensor("d")
    with pytest.raises(ClosedError):
        file["a"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (crafted(b"{"), "no valid"),
        (crafted(b'{"\xff":1}'), "utf-8"),
        (crafted(b"[" * 100_000), "recursion"),
        (crafted([]), "not a JSON object"),
        (crafted(b'{"a":%s,"a":%s}' % ((json.dumps(entry()).encode(),) * 2), bytes(4)), "twice"),
        (crafted({"__metadata__": {"epoch": 3}}), "metadata"),
        (crafted({"a": None}), "lacks"),
        (crafted({"a": {"dtype": "F32", "shape": [1], "data_offsets": [0]}}), "lacks"),
        (crafted({"a": entry(dtype=[])}, bytes(4)), "dtype"),
        *((crafted({"a": entry(shape=shape)}, bytes(4)), "shape") for shape in ([-1, -1], [1.0], [True], 1, [1] * 65)),
        (crafted({"a": entry(0, 0, shape=[0, 1 << 40, 1 << 40])}), "shape"),
        *((crafted({"a": entry(*ends)}, bytes(4)), "data_offsets") for ends in ((4, 0), (-4, 0), (0, 4.0))),
        (crafted({"a": entry(shape=[2])}, bytes(4)), "not the size"),
        (crafted({"a": entry(), "b": entry(2, 6)}, bytes(6)), "'b' overlaps"),
        (crafted({"a": entry(), "b": entry()}, bytes(4)), "overlaps"),
        (crafted({"a": entry(4, 8)}, bytes(8)), "unused"),
        (crafted({"a": entry()}, bytes(5)), "follow its last"),
        (crafted({"a": entry(0, 1 << 50, "U8", [1 << 50])}), "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\3\4" + b"\1" * 20, "zip file"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_header_is_refused_with_its_cause(content, cause):
    with pytest.raises(FormatError, match=cause):
        safe_open(content)


def test_every_cut_and_flip_is_a_typed_error_or_loads(device):
    whole = contents({"a": np.arange(3, dtype="f4"), "b": np.ones((2, 1), "u1")}, {"k": "v"})
    for length in range(len(whole)):
        for source in whole[:length], Trickle(whole[:length]):
            with pytest.raises(FormatError):
                load_safetensors(source)
    for place in range(len(whole)):
        with contextlib.suppress(FormatError, DTypeError):
            flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
            assert [each.nbytes for each in load_safetensors(flipped).values()] == [12, 2]


def test_limits():
    whole = contents({"a": np.zeros(100, "u1")})
    for source, options, keyword in (
        (b"\xff" * 20, {}, "max_header_size"),
        (Trickle(b"\xff" * 20), {}, "max_header_size"),
        (whole, {"max_header_size": 10}, "max_header_size"),
        (whole, {"max_bytes": 99}, "max_bytes"),
        (Trickle(crafted({"a": entry(0, 1 << 50, "U8", [1 << 50])})), {}, "max_bytes"),
    ):
        with pytest.raises(LimitError, match=f"{keyword}="):
            load_safetensors(source, **options)
    assert load_safetensors(whole, max_bytes=100)["a"].size == 100


def test_a_dtype_that_we_lack_spoils_only_its_own_tensor():
    content = crafted({"a": entry(), "packed": entry(4, 5, "F4", [2])}, bytes(5))
    assert list(load_safetensors(content, ["a"])) == ["a"]
    with pytest.raises(DTypeError, match="'packed' is of 'F4'"):
        load_safetensors(content)
    assert load_safetensors(contents({})) == {}


def test_what_cannot_be_saved_leaves_the_old_file(device, tmp_path):
    (path := tmp_path / "x").write_bytes(b"precious")
    x = bc.ones(2)
    for tensors, metadata, error in (
        ({"a": x, "b": x.astype("c16")}, None, DTypeError),
        ({"a": np.array(["text"])}, None, DTypeError),
        ({"a": {"nested": x}}, None, DTypeError),
        ({1: x}, None, ArgumentTypeError),
        ({"__metadata__": x}, None, ArgumentError),
        ({"\ud800": x}, None, ArgumentError),
        ({"a": x}, {"epoch": 3}, ArgumentTypeError),
        ([x], None, ArgumentTypeError),
    ):
        with pytest.raises(error):
            save_safetensors(path, tensors, metadata)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"precious"]
