import itertools

import numpy as np
import pytest

import baracuda as bc
from tests.compare import NUMPY_DTYPES, assert_same, cases, compare, sample

# The products are of small whole numbers, and so exact; but the sign of a zero sum is the library's choice.
EXACT = {"atol": 1e-300}
SHORT = {"i": 2, "j": 3, "k": 4, "l": 2, "b": 3, "A": 2, "u": 1, "z": 0}
LONG = {"i": 9, "j": 10, "k": 11, "l": 6, "b": 3, "h": 2}

SUBSCRIPTS = [
    *("ij", "ji", "jA", "ij->ji", "ii->i", "iji->ji", "", "i j -> j"),
    *("ii", "ij->", "ijk->ki", "iij", "iz->i", "zi->z"),
    *("i,i", "i,j", "ij,j", "ij,jk", "ij,kj->ki", "ij,ij->ij", "ij,k->i", ",ij", ",", "iij,jk", "iu,uk", "iz,zk"),
    *("bij,bjk->bik", "ij,jk,kl", "i,ij,j", "ij,ij,ij->i", "u,i,j", "iz,z,k", "ij,jk,kl,lb,bi"),
]


def operands(subscripts, lengths, dtype=np.float64):
    terms = subscripts.replace(" ", "").partition("->")[0].split(",")
    return [sample([lengths[letter] for letter in term], dtype, seed) for seed, term in enumerate(terms)]


def check(subscripts, *hosts, layout=True, **options):
    # The third call replays a trace.
    compare(lambda xp, *x: [xp.einsum(subscripts, *x, **options) for _ in range(3)], *hosts, layout=layout, **EXACT)


@pytest.mark.parametrize("subscripts", SUBSCRIPTS)
def test_subscripts(device, subscripts):
    check(subscripts, *operands(subscripts, SHORT))


def test_subscripts_when_fused(planned_device):
    for subscripts in SUBSCRIPTS:
        check(subscripts, *operands(subscripts, SHORT))


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...,i...->...", [(3, 2), (3, 4, 1)]),
        ("i...j->j...i", [(2, 3, 4, 5)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("i...->i", [(3,)]),
        ("i->...i", [(3,)]),
        ("ij,jk->ik", [(2, 4), (1, 3)]),
        ("ij,ij->ij", [(2, 1), (1, 3)]),
        ("ij,jk,jl", [(2, 1), (1, 3), (4, 2)]),
        ("ij,j", [(2, 0), (1,)]),
    ],
    ids=str,
)
def test_broadcasting(device, subscripts, shapes):
    check(subscripts, *[sample(shape, seed=seed) for seed, shape in enumerate(shapes)])


MATRIX_PRODUCTS = ["ij,jk", "ji,kj->ki", "bij,bjk->bik", "ibj,jkb->kbi", "bihj,bkhj->bhik", "bjl,ji->bil", "ijl,ljk"]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("subscripts", MATRIX_PRODUCTS)
def test_matrix_products(device, subscripts, dtype):
    hosts = operands(subscripts, LONG, dtype)
    check(subscripts, *hosts, layout=False)
    check(subscripts, *hosts, order="C")


@pytest.mark.parametrize("subscripts", MATRIX_PRODUCTS[2:])
def test_matrix_products_in_every_layout(planned_device, subscripts):
    a, b = operands(subscripts, LONG)
    for axes in itertools.permutations(range(a.ndim)):
        laid_out = np.ascontiguousarray(a.transpose(axes)).transpose(np.argsort(axes))
        check(subscripts, laid_out, b, order="F")
        compare(lambda xp, a, b: xp.einsum(subscripts, a[::-1], b[..., ::-1], order="C"), laid_out, b, **EXACT)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_dtypes(planned_device, dtype):
    for subscripts, lengths in ("ij->i", SHORT), ("ij,jk", LONG), ("ij,k->i", SHORT), ("i,ij,j", SHORT):
        check(subscripts, *operands(subscripts, lengths, dtype))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16])
def test_narrow_dtypes(device, dtype):
    check("ij,jk", *operands("ij,jk", LONG, dtype))


def test_half_precision_has_wide_partial_results(device):
    large, small = np.full(4, 300, np.float16), np.full(4, 2**-10, np.float16)
    check("i,i,i", large, large, small)
    check("i,j->", np.full(300, 256, np.float16), small[:1])
    ones = bc.ones((2, 1000), bc.bfloat16)
    assert_same(bc.einsum("ij,ij->i", ones, ones).get(), np.full(2, 1000, bc.bfloat16))


def test_special_values(device):
    values = np.array([-0.0, 0.0, np.inf, -1, np.nan])
    compare(lambda xp, a: (xp.einsum("i,j", a, a), xp.einsum("i,j,k", a, a, a)), values)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, b: (xp.einsum(a, [0, 1], b, [1, 2]), xp.einsum(a, [30, 1]), xp.einsum(a, [..., 0], [0, ...])),
        lambda xp, a, b: (xp.einsum(a, np.array([0, 1]), b, (1, 2), []), xp.einsum(b"ii", b)),
        lambda xp, a, b: (xp.einsum("i,i", [1, 2], [3, 4]), xp.einsum(",ij", 2, a), xp.einsum("ij,j", a, np.ones(4))),
        lambda xp, a, b: (xp.einsum("ij,jk", a.astype("i1"), b.astype("f4")), xp.einsum(",ij", 2.0, a.astype("f4"))),
        lambda xp, a, b: xp.einsum("ij,jk", a / 2, b / 2, dtype=int, casting="unsafe"),
        lambda xp, a, b: xp.einsum("ij->i", a.astype("i1") * 30, dtype=int),
        lambda xp, a, b: [xp.einsum("ij,ij->ij", a.T, a.T, order=order) for order in "CFAK"],
        lambda xp, a, b: [xp.einsum("ijk->ik", a.reshape(3, 2, 2).T, order=order) for order in "CFAK"],
        lambda xp, a, b: [xp.einsum("ij,jk,kl", a, b, b, order=order) for order in "CFA"],
        lambda xp, a, b: (xp.einsum("ij->ji", b, out=xp.zeros((4, 4))), xp.einsum("ii", b, out=xp.zeros(()))),
        lambda xp, a, b: xp.einsum("ij,jk", a.astype("i1") * 30, b.astype("i1"), out=xp.zeros((3, 4), int)),
        lambda xp, a, b: xp.einsum("ij,jk", a[:1], b, out=xp.zeros((3, 4), "f4"), casting="same_kind"),
        lambda xp, a, b: xp.einsum("ij,jk", a, b, out=a) is a,
        lambda xp, a, b: xp.einsum("ii->i", b).fill(7),
        lambda xp, a, b: xp.einsum("ij->ji", xp.broadcast_to(a[0], (2, 4))),
    ),
)
def test_operands_and_keywords(device, function):
    compare(function, sample((3, 4)), sample((4, 4), seed=1), **EXACT)


@pytest.mark.parametrize(
    "optimize",
    [True, None, "optimal", ("greedy", 100), ["einsum_path", (1, 2), (0, 1)], ["einsum_path", (1,), (0, 1, 2)]],
    ids=str,
)
def test_optimize(device, optimize):
    check("ij,jk,kl", *operands("ij,jk,kl", SHORT), optimize=optimize, layout=False)


@pytest.mark.parametrize("optimize", ["greedy", "optimal", False])
def test_einsum_path_is_numpys_and_reads_nothing(device, optimize):
    hosts = operands("ij,jk,kl,lb", LONG)
    a, b, c, d = map(bc.asarray, hosts)
    with bc.profile() as profile:
        by_string = bc.einsum_path("ij,jk,kl,lb", a, b, c, d, optimize=optimize)
        by_lists = bc.einsum_path(a, [0, 1], b, [1, 2], c, [2, 3], d, [3, 4], optimize=optimize)
    assert by_string == np.einsum_path("ij,jk,kl,lb", *hosts, optimize=optimize)
    assert (by_lists[0], profile.transfers) == (by_string[0], 0)


@pytest.mark.parametrize("count", [3, 7, 20])
def test_a_chain_of_matrices_is_applied_to_its_vector(planned_device, count):
    """Any other order would store a matrix."""
    turn = np.roll(np.eye(200), 1, 0)
    vector = sample(200)
    arguments = [each for link in range(count) for each in (bc.asarray(turn), [link, link + 1])]
    on_device = bc.asarray(vector)
    with bc.profile() as profile:
        result = bc.einsum(*arguments, on_device, [count]).get()
    assert_same(result, np.roll(vector, count), **EXACT)
    assert profile.peak_bytes < turn.nbytes


@pytest.mark.parametrize("subscripts", ["bilj,jhk->bilhk", "ji,kj", "bji,bkj->bki", "bji,jk->bik", "ij,ij,ij->i", "ii"])
def test_nothing_is_copied_where_the_strides_allow(planned_device, subscripts):
    hosts = operands(subscripts, {**LONG, "i": 128, "j": 32, "k": 32}, np.float32)
    arrays = [bc.asarray(each) for each in hosts]
    with bc.profile() as profile:
        result = bc.einsum(subscripts, *arrays).get()
    assert_same(result, np.einsum(subscripts, *hosts), **EXACT)
    assert profile.launches == 1 or planned_device == "planned-cpu"


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.einsum(),
        lambda xp, a: xp.einsum("ij"),
        lambda xp, a: xp.einsum("ij,jk", a),
        lambda xp, a: xp.einsum("ij", a, a),
        lambda xp, a: xp.einsum("i", a),
        lambda xp, a: xp.einsum("ijk...", a),
        lambda xp, a: xp.einsum("i1", a),
        lambda xp, a: xp.einsum("i..", a),
        lambda xp, a: xp.einsum("...i...", a),
        lambda xp, a: xp.einsum("ij-i", a),
        lambda xp, a: xp.einsum("ij->i->i", a),
        lambda xp, a: xp.einsum("ij->k", a),
        lambda xp, a: xp.einsum("ij->ii", a),
        lambda xp, a: xp.einsum("...i->i", a),
        lambda xp, a: xp.einsum("ii", a),
        lambda xp, a: xp.einsum("ii", a[:1]),
        lambda xp, a: xp.einsum("ij,jk", a, a),
        lambda xp, a: xp.einsum("...,...", a, a.T),
        lambda xp, a: xp.einsum(a, [0, 52]),
        lambda xp, a: xp.einsum(a, [0, "j"]),
        lambda xp, a: xp.einsum(a, 0),
        lambda xp, a: xp.einsum("ij->i", a, dtype="f4"),
        lambda xp, a: xp.einsum("ij->i", a, order="X"),
        lambda xp, a: xp.einsum("ij", a, casting="never"),
        lambda xp, a: xp.einsum("ij->i", a, out=[0, 0, 0]),
        lambda xp, a: xp.einsum("ij->i", a, out=a),
        lambda xp, a: xp.einsum("ij->i", a, out=a[0]),
        lambda xp, a: xp.einsum("ij->i", a, out=xp.zeros(3, "f4")),
        lambda xp, a: xp.einsum("ij,ij,ij", a, a, a, optimize=3),
        lambda xp, a: xp.einsum("ij,jk,kl", a, a.T, a, optimize="fastest"),
        lambda xp, a: xp.einsum("ij,jk,kl", a, a.T, a, optimize=["einsum_path", (0, 1)]),
        lambda xp, a: xp.einsum("ij,jk,kl", a, a.T, a, optimize=["einsum_path", (0, 3), (0, 1)]),
        lambda xp, a: xp.einsum_path("ij,jk", a, a),
        lambda xp, a: xp.einsum("i,j,k", *[xp.broadcast_to(a[0, 0], 10**5)] * 3),
    ),
)
def test_errors(device, function):
    compare(function, sample((3, 4)), raises=True)
