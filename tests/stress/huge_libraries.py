"""The library modules on huge arrays. A case takes the most elements that its largest array may have."""

import math

import numpy as np

import baracuda as bc
from baracuda import blas, dnn, fft, image, linalg, ndimage, sparse
from baracuda.image import npp
from tests.stress.periodic import PERIOD, assert_at, assert_close, beside, periodic, probes, ramp, repeated, stored

NEAR, HALF, LEVEL = 1e-4, 2e-2, 0.011  # the last is one step of a byte that is under 100
MATRIX = [[1, 0.1, 0.5], [0, 1, -1.25]]


def _dominant(x):
    return x + x.shape[-1] * bc.eye(x.shape[-1], dtype=x.dtype, device=x.device)


def _triangle(x, n):
    return _dominant(beside(x, (n, n)))


def _banded(x, n):
    return sparse.csr_array(bc.triu(bc.tril(beside(x, (n, n)), 1), -1))


def _or_refused(case, message):
    """For work past a limit that the docs state."""

    def run(n):
        try:
            case(n)
        except (bc.errors.ShapeError, bc.errors.ArgumentError) as error:
            if n < 1 << 28 or message not in str(error):
                raise
            return "refused"

    return run


def _with_gradient(forward, backward, *settings):
    return lambda x: (out := forward(x, *settings), backward(out, x, *settings))


def _sampled(x):
    grid = bc.broadcast_to(beside(x, (1, 8, 8, 2)), (len(x), 8, 8, 2))
    out = dnn.grid_sample(x, grid, align_corners=True)
    return out, dnn.grid_sample_backward(out, x, grid, align_corners=True, skip=["grid"])[0]


def _solved(x):
    a = sparse.diags_array([2.0, 1.0], offsets=[0, -len(x) // 2], shape=(len(x), len(x)), dtype="f4", device=x.device)
    return sparse.spsolve_triangular(a.tocsr(), x)


def _convolved(x):
    forward, backward = (dnn.conv1d, dnn.conv1d_backward) if x.ndim == 3 else (dnn.conv2d, dnn.conv2d_backward)
    weight = beside(x, (1, 1, *[3] * (x.ndim - 2)))
    return backward(forward(x, weight, padding=1), x, weight, padding=1, skip="weight")[0]


def _channels_last(x):
    return dnn.conv2d(x, beside(x, (8, 8, 3, 3)), padding=1, channels_last=True)


CASES = {
    "matmul tall": periodic(lambda x: x @ beside(x, (16, 16)), (None, 16), "f4", NEAR),
    "matmul wide": periodic(lambda x: beside(x, (16, 16)) @ x, (16, None), "f2", HALF),
    "matmul of 2 columns": periodic(lambda x: x @ beside(x, (2, 2)), (None, 2), "f4", NEAR),
    "matmul of 2 rows": periodic(lambda x: beside(x, (2, 2)) @ x, (2, None), "f4", NEAR),
    "matmul outer": periodic(lambda x: x @ beside(x, (2, 2000)), (None, 2), "f4", NEAR, growth=1000),
    "matmul by a vector": periodic(lambda x: x @ beside(x, (300,)), (None, 300), "f4", NEAR),
    "matmul of small stacks": periodic(lambda x: x @ x, (None, 3, 3), "f4", NEAR),
    "matmul of stacks": periodic(lambda x: x @ x.mT, (None, 40, 40), "f4", NEAR),
    "matmul of half stacks": periodic(lambda x: x @ x, (None, 8, 8), "f2", HALF),
    "matmul of integers": periodic(lambda x: x @ beside(x, (64, 64)), (None, 64), "i1"),
    "einsum": periodic(lambda x: bc.einsum("aij,jk->aki", x, beside(x, (9, 9))), (None, 7, 9), "f4", NEAR),
    "blas.matmul": periodic(
        lambda x: blas.matmul(x, beside(x, (64, 64)), bias=beside(x, (64,))), (None, 64), "f2", HALF
    ),
    "blas.matmul of stacks": periodic(lambda x: blas.matmul(x, x, activation="relu"), (None, 16, 16), "f2", HALF),
    "blas.gemm": periodic(lambda x: blas.gemm(2, x, beside(x, (16, 16)), 3, x), (None, 16), "f4", NEAR),
    "blas.gemv": periodic(lambda x: blas.gemv(2, x, beside(x, (40,))), (None, 40), "f4", NEAR),
    "blas.ger": periodic(lambda x: blas.ger(2, x, beside(x, (40,))), (None,), "f4", NEAR, growth=40),
    "blas.symm": periodic(lambda x: blas.symm(2, _triangle(x, 16), x), (16, None), "f4", NEAR),
    "blas.trmm": periodic(lambda x: blas.trmm(2, _triangle(x, 16), x), (16, None), "f4", NEAR),
    "blas.trsm": periodic(lambda x: blas.trsm(2, _triangle(x, 16), x), (16, None), "f4", NEAR),
    "blas.trsm of stacks": periodic(lambda x: blas.trsm(2, _triangle(x, 16), x), (None, 16, 16), "f4", NEAR),
    "blas.getrf": periodic(lambda x: blas.getrf(_dominant(x))[0], (None, 16, 16), "f4", NEAR),
    "tensor.contract": periodic(
        lambda x: bc.tensor.contract("aibj,jik->akb", x, beside(x, (4, 4, 16))), (None, 4, 8, 4), "f4", NEAR
    ),
    "linalg.inv of tiny stacks": periodic(lambda x: linalg.inv(_dominant(x)), (None, 3, 3), "f4", NEAR),
    "linalg.det of stacks": periodic(lambda x: linalg.det(_dominant(x)), (None, 12, 12), "f4", NEAR),
    "linalg.cholesky of stacks": periodic(lambda x: linalg.cholesky(_dominant(x)), (None, 12, 12), "f4", NEAR),
    "linalg.eigvalsh of stacks": periodic(linalg.eigvalsh, (None, 3, 3), "f4", NEAR),
    "linalg.svdvals of stacks": periodic(linalg.svdvals, (None, 3, 3), "f4", NEAR),
    "linalg.qr of stacks": periodic(lambda x: abs(linalg.qr(_dominant(x), "r")), (None, 6, 6), "f4", NEAR),
    "linalg.solve for many": periodic(lambda x: linalg.solve(_triangle(x, 100), x), (100, None), "f4", NEAR),
    "fft of rows": periodic(fft.fft, (None, 64), "c8", NEAR),
    "fft of columns": periodic(lambda x: fft.fft(x, axis=0), (64, None), "c8", NEAR),
    "fft of real rows": periodic(fft.fft, (None, 60), "f4", NEAR),
    "fft.rfft": periodic(fft.rfft, (None, 250), "f4", NEAR),
    "fft.irfft": periodic(fft.irfft, (None, 65), "c8", NEAR, growth=2),
    "fft.rfft2": periodic(fft.rfft2, (None, 16, 32), "f4", NEAR),
    "fft.dct": periodic(fft.dct, (None, 64), "f4", NEAR),
    "special": periodic(bc.special.erf, (None,), "f4", NEAR),
    "special.logsumexp": periodic(lambda x: bc.special.logsumexp(x, 1), (None, 50), "f4", NEAR),
    "ndimage line": periodic(lambda x: ndimage.correlate1d(x, [1, 2, -1]), (None,), "u1"),
    "ndimage rows": periodic(lambda x: ndimage.maximum_filter1d(x, 5), (None, 3000), "u1"),
    "ndimage columns": periodic(lambda x: ndimage.minimum_filter1d(x, 5, 0), (None, 3000), "u1"),
    "ndimage long rows": periodic(lambda x: ndimage.uniform_filter(x, 3), (9, None), "u1", LEVEL),
    "ndimage gaussian": periodic(lambda x: ndimage.gaussian_filter(x, 1), (None, 3000), "f4", NEAR),
    "ndimage volume": periodic(lambda x: ndimage.maximum_filter(x, 3), (None, 40, 50), "u1"),
    "ndimage small window": periodic(lambda x: ndimage.correlate(x, beside(x, (3, 3)) % 2), (None, 3000), "i2"),
    "ndimage tiled window": periodic(lambda x: ndimage.correlate(x, beside(x, (5, 7)) % 2), (None, 1000), "i2"),
    "ndimage any window": periodic(lambda x: ndimage.correlate(x, beside(x, (2, 2)) % 3), (2, None), "i2"),
    "ndimage laplace": periodic(ndimage.laplace, (None, 40, 50), "i2"),
    "ndimage median": periodic(lambda x: ndimage.median_filter(x, 3), (None, 3000), "u1"),
    "ndimage median of a line": periodic(lambda x: ndimage.median_filter(x, 5), (None,), "u1"),
    "ndimage median of a volume": periodic(lambda x: ndimage.median_filter(x, (3, 1, 3)), (None, 40, 50), "u1"),
    "ndimage heights": periodic(lambda x: ndimage.grey_dilation(x, structure=np.eye(2)), (None, 3000), "u1"),
    "ndimage erosion": periodic(lambda x: ndimage.binary_erosion(x, iterations=2), (None, 3000), "?"),
    "ndimage prefilter": periodic(lambda x: ndimage.spline_filter(x, output="f4"), (None, 1000), "u1", NEAR),
    "ndimage prefilter of a line": periodic(lambda x: ndimage.spline_filter1d(x, output="f4"), (None,), "u1", NEAR),
    "ndimage shift": periodic(lambda x: ndimage.shift(x, (1.25, 0.5), order=1), (None, 3000), "u1", LEVEL),
    "ndimage shift of a line": periodic(lambda x: ndimage.shift(x, 1.25, order=1), (None,), "u1", LEVEL),
    "ndimage zoom": periodic(
        lambda x: ndimage.zoom(x, 2, order=1, mode="nearest", grid_mode=True), (None, 500), "u1", LEVEL, growth=4
    ),
    "ndimage distances": periodic(ndimage.distance_transform_cdt, (None, 1000), "?"),
    "dnn.gelu": periodic(_with_gradient(dnn.gelu, dnn.gelu_backward), (None,), "f2", HALF),
    "dnn.softmax": periodic(lambda x: dnn.softmax(x, 1), (None, 1000), "f2", HALF),
    "dnn.layer_norm": periodic(lambda x: dnn.layer_norm(x, (768,), beside(x, (768,))), (None, 768), "f2", HALF),
    "dnn.group_norm": periodic(lambda x: dnn.group_norm(x, 2), (None, 4, 50), "f2", HALF),
    "dnn.batch_norm": periodic(lambda x: dnn.batch_norm(x, None, None, training=True), (None, 4, 50), "f2", HALF),
    "dnn.local_response_norm": periodic(lambda x: dnn.local_response_norm(x, 3), (None, 8, 50), "f2", HALF),
    "dnn.cross_entropy": periodic(
        lambda x: dnn.cross_entropy(x, x.argmin(1), reduction="none"), (None, 1000), "f2", HALF
    ),
    "dnn.max_pool": periodic(
        _with_gradient(dnn.max_pool2d, dnn.max_pool2d_backward, 3, 2), (None, 2, 9, 9), "f2", HALF
    ),
    "dnn.max_pool of a line": periodic(lambda x: dnn.max_pool1d(x, 3, 1, 1), (1, 1, None), "f2"),
    "dnn.avg_pool": periodic(
        _with_gradient(dnn.avg_pool2d, dnn.avg_pool2d_backward, 3, 2), (None, 2, 9, 9), "f2", HALF
    ),
    "dnn.adaptive_avg_pool": periodic(lambda x: dnn.adaptive_avg_pool2d(x, 4), (None, 2, 9, 9), "f2", HALF),
    "dnn.grid_sample": periodic(_sampled, (None, 4, 8, 8), "f2", HALF),
    "dnn.linear": periodic(lambda x: dnn.linear(x, beside(x, (64, 64)), beside(x, (64,))), (None, 64), "f2", HALF),
    "dnn.conv2d": periodic(_channels_last, (None, 16, 16, 8), "f2", HALF),
    "dnn.conv1d of a line": periodic(
        lambda x: dnn.conv1d(x, beside(x, (1, 1, 3)), padding=1), (1, 1, None), "f2", HALF
    ),
    "dnn.conv1d and its gradient": periodic(_convolved, (1, 1, None), "f2", HALF),
    "dnn.conv1d of a long batch": periodic(_convolved, (None, 1, 1), "f2", HALF),
    "dnn.conv2d of a plane": periodic(_convolved, (1, 1, None, 3000), "f2", HALF),
    "dnn.attention": periodic(lambda x: dnn.scaled_dot_product_attention(x, x, x), (None, 2, 32, 64), "f2", HALF),
    "image colours": periodic(lambda x: image.convert_color(x, "rgb2hsv"), (None, 32, 40, 3), "u1", LEVEL),
    "image.lut": periodic(lambda x: image.lut(x, beside(x, (256,))), (None, 32, 40, 3), "u1"),
    "image.gaussian_blur": periodic(lambda x: image.gaussian_blur(x, 5), (None, 32, 40, 3), "u1", LEVEL),
    "image.resize": periodic(lambda x: image.resize(x, (30, 40)), (None, 32, 40, 3), "u1", LEVEL),
    "image.resize of one": periodic(lambda x: image.resize(x, (len(x), 2000)), (None, 3000), "u1", LEVEL),
    "image.warp_affine": periodic(lambda x: image.warp_affine(x, MATRIX), (None, 32, 40, 3), "u1", LEVEL),
    "image.warp_affine of one": periodic(lambda x: image.warp_affine(x, [[1, 0, 2], [0, 1, 1]]), (None, 9000), "u1"),
    "image.bilateral": periodic(lambda x: image.bilateral_filter(x, 3, 20, 2), (None, 32, 40, 3), "u1", LEVEL),
    "image.bilateral of one": periodic(lambda x: image.bilateral_filter(x, 3, 20, 2), (None, 3000), "u1", LEVEL),
    "image.canny": periodic(lambda x: image.canny(x, 50, 150), (None, 32, 40, 1), "u1"),
    "image.histogram": periodic(image.histogram, (None, 64, 64, 3), "u1"),
    "image.equalize_hist": periodic(image.equalize_hist, (None, 3000), "u1", LEVEL),
    "image.clahe": periodic(lambda x: image.clahe(x, tiles=(2, 2)), (None, 64, 64, 1), "u1", LEVEL),
    "npp.add": periodic(lambda x: npp.add(x, x), (None,), "u1"),
    "npp.flip": _or_refused(periodic(npp.flip, (None, 3000), "u1"), "NPP"),
    "npp.box_blur": _or_refused(periodic(lambda x: npp.box_blur(x, 3), (None, 3000), "u1", LEVEL), "NPP"),
    "sparse times a wide matrix": periodic(lambda x: _banded(x, 50) @ x, (50, None), "f4", NEAR),
    "sparse times a tall matrix": periodic(lambda x: x @ _banded(x, 50), (None, 50), "f4", NEAR),
    "sparse from and to dense": periodic(lambda x: sparse.csr_array(x * (x > 97)).toarray(), (None, 500), "i1"),
    "sparse with many entries": periodic(lambda x: sparse.csr_array(x) @ beside(x, (500,)), (None, 500), "f4", NEAR),
    "sparse triangular solve": periodic(_solved, (40_000, None), "f4", NEAR),
}


def case(function):
    CASES[function.__name__.replace("_", " ")] = function
    return function


@case
def matmul_of_long_sums(n):
    x = stored(bc.zeros((2, n // 2), "f4"))
    places = probes(n // 2)
    x[0, places], x[1, places] = 1, 2
    assert (stored(x) @ x.T).tolist() == [[len(places) * each for each in row] for row in ([1, 2], [2, 4])]


@case
def matmul_of_a_square(n):
    side = math.isqrt(n) // 8 * 8
    x = stored(((bc.arange(side)[:, None] + 3 * bc.arange(side)) % 7).astype("f2"))
    chosen = [0, 1, side // 2, side - 1]
    picker = (bc.arange(side)[:, None] == bc.asarray(chosen)).astype("f2")
    assert_close(x @ picker, x[:, chosen])
    assert_close(picker.T @ x, x[chosen])


@case
def blas_of_vectors(n):
    x, places = stored(bc.zeros(n, "f4")), probes(n)
    x[places] = 1
    x[-1] = -3
    assert (int(blas.iamax(x)), float(blas.asum(x)), float(blas.dot(x, x))) == (n - 1, len(places) + 2, len(places) + 8)
    assert math.isclose(float(blas.nrm2(x)), math.sqrt(len(places) + 8), rel_tol=1e-6)


@case
def blas_of_a_square(n):
    side = math.isqrt(n)
    a, ones = stored(bc.ones((side, side), "f4")), bc.ones(side, "f4")
    counts = np.arange(1, side + 1, dtype="f4")
    assert_close(blas.trmv(a, ones, lower=True), counts)
    assert_close(blas.trsv(a, bc.asarray(counts), lower=True), ones)
    assert_close(blas.symv(1, a, ones), ones * side)
    blas.syr(1, ones, a, lower=True, out=a)
    assert_close(a.sum(1), counts + side)


@case
def blas_syrk(n):
    side = math.isqrt(n)
    x = bc.stack([bc.ones(side, "f4"), (bc.arange(side) % 5).astype("f4")], 1)
    assert_close(stored(blas.syrk(1, x, lower=True))[-1], x @ x[-1])


def _tall(singular_values, columns):
    def run(n):
        block = np.random.default_rng(0).random((PERIOD, columns)).astype("f4")
        count = max(1, n // block.size)
        expected = np.linalg.svdvals(block) * np.float32(math.sqrt(count))
        assert_close(singular_values(repeated(block, count)), expected, 1e-2)

    return _or_refused(run, "matrices of under 2**")


def _by_qr(x):
    return linalg.svdvals(linalg.qr(x, "r"))


CASES |= {f"qr of {columns} columns": _tall(_by_qr, columns) for columns in (2, 4, 64)}
CASES |= {f"svd of {columns} columns": _tall(linalg.svdvals, columns) for columns in (2, 4, 64)}


def _lu_of_a_tall_matrix(n):
    x = stored(bc.zeros((n // 4, 4), "f4"))
    x[-4:] = 2 * bc.eye(4)
    factors, pivots = bc.solver.lu_factor(x)
    assert (pivots.tolist(), float(factors.sum())) == (list(range(len(x) - 4, len(x))), 8)


CASES["lu of a tall matrix"] = _or_refused(_lu_of_a_tall_matrix, "matrices of under 2**")


def _square_system(solve):
    def run(n):
        side = math.isqrt(min(n, (1 << 31) + (1 << 24)))  # the time grows as the cube of this
        a, expected = bc.ones((side, side), "f4"), (np.arange(side) % PERIOD - 50).astype("f4")
        bc.fill_diagonal(a, side + 1)
        assert_close(solve(stored(a), bc.asarray(side * expected + expected.sum())), expected, 1e-2)

    return run


CASES["linalg.solve of a square"] = _square_system(linalg.solve)
CASES["cholesky of a square"] = _square_system(lambda a, b: bc.solver.Cholesky(a).solve(b))


@case
def gmres(n):
    b = ramp(n, "f4")
    doubling = sparse.linalg.LinearOperator((b.size, b.size), lambda x: 2 * x, dtype="f4")
    x, _ = sparse.linalg.gmres(doubling, b, rtol=1e-3, restart=1, maxiter=2)
    assert_at(bc.rint(2 * x).astype("i1"), lambda i: i % PERIOD)


@case
def fft_of_one_row(n):
    n = 1 << n.bit_length() - 1
    x = bc.zeros(n, "f4")
    x[-1] = 1
    spectrum = stored(fft.rfft(x))
    places = probes(spectrum.size)
    assert_close(spectrum[places], np.exp(2j * np.pi * np.array(places) / n).astype("c8"), NEAR)


@case
def fft_frequencies(n):
    assert_at(bc.rint(fft.fftfreq(n) * n % PERIOD).astype("i1") % PERIOD, lambda i: (i - n * (2 * i >= n)) % PERIOD)
    x = ramp(n)
    assert_at(fft.fftshift(x), lambda i: (i - x.size // 2) % x.size % PERIOD)


@case
def ndimage_label(n):
    x, places = bc.zeros((n // 64, 64), bool), [each // 64 for each in probes(n // 64 * 64)]
    rows = sorted({each // 2 * 2 for each in places})
    x[rows] = True
    labels, count = ndimage.label(stored(x), output=np.int32)
    assert (count, labels[rows, -1].tolist()) == (len(rows), list(range(1, len(rows) + 1)))
    assert int(bc.count_nonzero(labels)) == 64 * len(rows)


@case
def ndimage_measurements(n):
    labels = ramp(n)
    count = labels.size // PERIOD
    assert ndimage.sum_labels(labels, labels, [1, 100]).tolist() == [count, 100 * count]
    assert ndimage.mean(labels, labels, [1, 100]).tolist() == [1, 100]
    labels[-1] = PERIOD
    assert tuple(map(int, ndimage.maximum_position(labels))) == (labels.size - 1,)
    assert ndimage.find_objects(labels)[-1] == (slice(labels.size - 1, labels.size),)


@case
def ndimage_map_coordinates(n):
    x = ramp(n)
    places = probes(x.size)
    found = ndimage.map_coordinates(x, bc.asarray([places], float), order=1)
    assert found.tolist() == [each % PERIOD for each in places]


@case
def dnn_dropout(n):
    kept = stored(dnn.dropout(stored(bc.ones(n, "f2")), 0.5, seed=1))
    assert abs(float(kept.mean(dtype="f8")) - 1) < 6 / math.sqrt(n)
    for start in {min(each, n - 500) for each in probes(n)[2:]}:
        assert 0.3 < float((kept[start : start + 500] == kept[:500]).mean()) < 0.7


@case
def image_histogram_of_one(n):
    x = ramp(n, "u1").reshape(-1, PERIOD)
    assert image.histogram(x).ravel().tolist() == [len(x)] * PERIOD + [0] * (256 - PERIOD)


def _npp_statistics(n):
    x = ramp(n, "f4")
    x[-1] = 500
    assert (int(npp.argmax(x)), float(npp.max(x))) == (x.size - 1, 500)


CASES["npp statistics"] = _or_refused(_npp_statistics, "NPP")


@case
def sparse_with_many_columns(n):
    places = probes(n)
    rows = np.arange(len(places)) % 3
    a = sparse.coo_array((np.ones(len(places), "f4"), (rows, places)), (3, n)).tocsr()
    x = stored((bc.arange(n) % PERIOD).astype("f4"))
    assert (a @ x).tolist() == np.bincount(rows, np.array(places) % PERIOD).tolist()
    del x
    assert ((a + a)[0, 0], a[:, n - 2 :].nnz, sorted(a.tocoo().col.tolist())) == (2, 2, places)
    assert bc.flatnonzero(a.sum(axis=0)).tolist() == places


@case
def sparse_with_many_rows(n):
    places = probes(n)
    a = sparse.coo_array((np.ones(len(places), "f4"), (places, np.arange(len(places)) % 3)), (n, 3)).tocsr()
    assert bc.flatnonzero(a @ bc.ones(3, "f4")).tolist() == a.tocoo().row.tolist() == places


@case
def curand(n):
    x = stored(bc.rand.curand.Generator(seed=1).uniform(size=n, dtype="f4"))
    assert abs(float(x.mean(dtype="f8")) - 0.5) < 2 / math.sqrt(n)
    for start in {min(each, n - 500) for each in probes(n)[2:]}:
        assert abs(float(x[start : start + 500].mean()) - 0.5) < 0.1
        assert float((x[start : start + 500] == x[:500]).mean()) < 0.1


def _round_trip(codec):
    def run(n):
        x = ramp(n, "u1")
        assert_at(bc.compress.decompress(bc.compress.compress(x, codec), codec, max_bytes=n), lambda i: i % PERIOD)

    return run


CASES |= {f"compress {codec}": _round_trip(codec) for codec in ("lz4", "zstd", "gzip")}
