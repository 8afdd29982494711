"""Each library's calls, captured with no run before, and replayed on new values."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors

pytestmark = pytest.mark.gpu
N = 48


def definite(a):
    return a @ a.T + N * bc.eye(N, dtype=a.dtype)


def image(a):
    return a.reshape(2, 8, 12, 12)


def filters(a):
    return a.ravel()[:576].reshape(8, 8, 3, 3)


def recurrent(a):
    parameters = [a[:32, :8].copy(), a[:32, 8:16].copy(), a[0, :32], a[1, :32]]
    return bc.dnn.lstm(a.reshape(-1, 4, 8)[:5], None, parameters)[0]


def dropped(a):
    y, saved = bc.dnn.dropout(a + 1, 0.5, save=True)
    return y - bc.dnn.dropout_backward(a + 1, a + 1, 0.5, saved=saved)


def losses(a):
    labels = (a[0] * N).astype(int)
    return bc.dnn.cross_entropy(a, labels) + bc.dnn.cross_entropy_backward(1, a, labels)


CALLS = {
    "matmul": lambda a: (a @ a.T + a @ a[0]).reshape(4, 24, 24) @ a[:24, :24],
    "routines": lambda a: bc.concatenate([bc.sort(a), a.cumsum(0), bc.take_along_axis(a, a.argsort(), 1)]) - a.std(),
    "blas.gemm": lambda a: bc.blas.gemm(2, a, a) + bc.blas.trsm(1, definite(a), a) + bc.blas.nrm2(a[0]),
    "blas.matmul": lambda a: bc.blas.matmul(a, a, bias=a[0], activation="relu"),
    "blas.getrs": lambda a: bc.blas.getrs(*bc.blas.getrf(definite(a))[:2], a),
    "fft": lambda a: bc.fft.irfft2(bc.fft.rfft2(a) * 2) + bc.fft.fft(a[:, :47])[:, :1].real + bc.fft.dct(a),
    "solve": lambda a: bc.linalg.solve(definite(a), a) + bc.linalg.inv(definite(a)),
    "small solve": lambda a: bc.linalg.inv(a.reshape(-1, 3, 3) + 4 * bc.eye(3)),
    "cholesky": lambda a: bc.linalg.cholesky(definite(a)) + bc.linalg.slogdet(definite(a))[1],
    "lu": lambda a: bc.solver.lu_solve(bc.solver.lu_factor(definite(a)), a),
    "qr": lambda a: bc.linalg.qr(a)[1] + bc.solver.solve_triangular(definite(a), a),
    "small eigh": lambda a: bc.linalg.eigvalsh(a.reshape(-1, 3, 3)),
    "small svd": lambda a: bc.linalg.svdvals(a.reshape(-1, 3, 3)),
    "tensor": lambda a: bc.tensor.contract("abc,cd->dba", a.reshape(6, 8, N), a),
    "convolution": lambda a: bc.dnn.conv2d(image(a), filters(a), padding=1),
    "convolution's gradient": lambda a: bc.dnn.conv2d_backward(image(a), image(a), filters(a), padding=1)[1],
    "attention": lambda a: bc.dnn.scaled_dot_product_attention(*[a.reshape(1, 2, 36, 32).astype("f2")] * 3),
    "layers": lambda a: bc.dnn.max_pool2d(bc.dnn.batch_norm(image(a), None, None, training=True), 2),
    "lstm": recurrent,
    "dropout": dropped,
    "cross_entropy": losses,
}


def check_replays(call):
    rng = np.random.default_rng(0)
    a = bc.asarray(rng.random((N, N), np.float32))
    with (graph := cuda.Graph()).capture():
        result = call(a)
    for _ in range(2):
        a[...] = rng.random((N, N), np.float32)
        expected = call(a).get()
        graph.launch()
        np.testing.assert_array_equal(result.get(), expected)


@pytest.mark.parametrize("name", CALLS)
def test_a_replay_gives_the_bits_of_a_call(name):
    try:
        check_replays(CALLS[name])
    except (errors.UnavailableError, errors.CaptureError) as error:
        if errors.UnavailableError not in (type(error), type(error.__cause__)):
            raise
        pytest.skip(str(error))


def test_spectra_take_a_method_that_does_not_wait():
    host = definite(bc.asarray(np.random.default_rng(0).random((96, 96)))[:N, :]).get()
    a, graph = bc.asarray(host), cuda.Graph()
    with graph.capture():
        (w, v), s = bc.linalg.eigh(a), bc.linalg.svd(bc.tile(a, (2, 2)))[1]
    for function in bc.solver.eigh, bc.solver.svd:
        for method in "standard", "jacobi":
            with pytest.raises(errors.CaptureError, match="waits"), graph.capture():
                _kept = function(a, method=method)
            function(a, method=method)
    graph.launch()
    np.testing.assert_allclose((v * w @ v.T).get(), host)
    np.testing.assert_allclose(s[:N].get(), 2 * np.linalg.svd(host)[1])


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_sparse_products_follow_their_values(format):
    dense = np.random.default_rng(0).random((N, N), np.float32)
    matrix = getattr(bc.sparse, f"{format}_array")(bc.asarray(dense * (dense < 0.2)))

    def products(a):
        matrix.data[...] = a.ravel()[: matrix.nnz]
        return matrix @ a + matrix.T @ a[0] + (matrix * 2).sum(0)

    check_replays(products)
    triangle = bc.sparse.TriangularSolver(matrix, unit_diagonal=True)
    for refused in lambda: matrix @ matrix, lambda: triangle.solve(bc.ones(N)):
        with pytest.raises(errors.CaptureError), cuda.Graph().capture():
            refused()


@pytest.mark.parametrize("n", [3, N])
def test_a_singular_matrix_is_found_at_the_replay(n):
    a = bc.eye(n)
    with (graph := cuda.Graph()).capture():
        x = bc.linalg.solve(a, bc.ones(n))
    a[1, 1] = 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        graph.launch()
    a[1, 1] = 4
    graph.launch()
    assert x.tolist()[:3] == [1, 0.25, 1]


def test_each_replay_draws_afresh():
    rng = bc.random.default_rng(0)
    with (graph := cuda.Graph()).capture():
        x = rng.normal(size=8)[rng.permutation(8)]
    seen = set()
    for _ in range(3):
        graph.launch()
        seen |= set(x.tolist())
    assert len(seen) == 24


def test_a_graphed_draw_outlasts_many_other_captures():
    rng, calls = bc.random.default_rng(0), []
    draw = cuda.graphed(lambda: (calls.append(None), rng.random())[1])
    first = float(draw())
    for _ in range(70):
        with cuda.Graph().capture():
            rng.random()
    assert (float(draw()) != first, len(calls)) == (True, 1)
