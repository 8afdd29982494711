"""The calls that ``absurd`` makes. ``N`` stands for a count, and ``S`` for a shape."""

import io

import numpy as np

from tests.stress.expressions import listed


def operands(xp):
    """Return a vector, integers, a matrix, an image, a batch for a network, and weights for that."""
    v = xp.arange(1.0, 7.0)
    m = xp.asarray(np.arange(16.0).reshape(4, 4) % 5 + 9 * np.eye(4))
    im, t, w = (xp.ones(*each) for each in (((6, 6, 3), "u1"), ((1, 2, 6, 6), "f4"), ((2, 2, 3, 3), "f4")))
    return {"v": v, "i": xp.arange(6), "m": m, "im": im, "t": t, "w": w, "io": io, "rng": xp.random.default_rng(0)}


NUMPY = [
    *listed(
        "xp.",
        """
        zeros(S); ones(S, "i1"); empty(S, "i1").shape; full(S, 3); zeros(N); ones(N, order="F"); zeros_like(v, shape=S)
        ones_like(m, shape=S); full_like(m, 1, shape=S); empty_like(m, shape=S).shape; ndarray(S).shape; eye(N)
        eye(2, N); eye(0, N); eye(3, k=N); identity(N); tri(N); tri(0, N); tri(3, k=N); tril(m, N); triu(m, N)
        arange(N); arange(0, 5, N); arange(N, N + 3); arange(0.5, N); linspace(0, 1, N); logspace(0, 1, N)
        geomspace(1, 2, N); linspace(v, v, N); indices(S); fromfunction(lambda *a: a[0], S); mgrid[0:N]; ogrid[0:N, 0:2]
        mgrid[0:N, 0:N]; r_[0:N]; vander(v, N); diag(v, N); diag(m, N); diagflat(v, N); diagonal(m, N); trace(m, N)
        diag_indices(N); diag_indices(2, N); tril_indices(N); triu_indices(3, N); triu_indices(3, 0, N)
        tril_indices(0, 0, N); tril_indices_from(m, N); mask_indices(N, xp.triu); array(v, ndmin=N)
        frombuffer(b"12345678", "u1", N); frombuffer(b"12345678", "u1", offset=N); fromiter(range(5), "i8", N)
        fromstring("1 2", count=N, sep=" "); loadtxt(["1", "2"], max_rows=N); loadtxt(["1", "2"], skiprows=N)
        loadtxt(["1", "2"], usecols=N); genfromtxt(["1", "2"], max_rows=N); reshape(v, S); reshape(v[:0], S)
        reshape(v, (N, -1)); reshape(v[:0], (N, -1)); resize(v, S); resize(v[:0], S); broadcast_to(v[0], S)
        broadcast_shapes(S, (1,)); expand_dims(v, N); moveaxis(m, 0, N); rollaxis(m, 0, N); tile(v, N); tile(v, S)
        repeat(v, N); repeat(v[:0], N); repeat(v[:2], [N, N]); roll(v, N); roll(m, (N, N), (0, 1)); rot90(m, N)
        flip(v, N); sum(m, N); sort(m, N); split(v, N); array_split(v, [N]); hsplit(m, N); concatenate([m, m], N)
        stack([m, m], N); delete(v, N); insert(v, N, 1); delete(v, slice(0, N)); pad(v, N); pad(m, N, "edge")
        pad(v, (0, N), "reflect"); pad(v, N, "wrap"); pad(v, N, "linear_ramp"); pad(v, 1, "mean", stat_length=N)
        pad(m[:0], ((0, 0), (N, 0))); take(v, N); take(v, [N], mode="clip"); put(v, N, 1); unravel_index(N, (2, 3))
        ravel_multi_index((1, 1), S); ravel_multi_index((N, 1), (2, 3)); partition(v, N); argpartition(v, N)
        bincount(i, minlength=N); bincount([N]); histogram(v, N); histogram_bin_edges(v, N); histogram2d(v, v, N)
        histogramdd(m, N); histogramdd(m, 2**20 + N % 2); histogram(xp.append(v / 1e14, N), "fd"); diff(v[:0], -abs(N))
        round(v, N); round(i, N); unpackbits(im[0, 0], count=N); add.reduceat(v, [N]); add.at(v, [N], 1); bartlett(N)
        blackman(N); hamming(N); hanning(N); kaiser(N, 2); polyfit(v, v, N); polyder(v, -abs(N))
        gradient(v, edge_order=N); linalg.matrix_power(xp.eye(2), N); linalg.tensorinv(m, N)
        lib.stride_tricks.sliding_window_view(v, N); lib.stride_tricks.as_strided(v, S, (0,) * len(S)); fft.fft(v, N)
        fft.ifft(m, N, 0); fft.rfft(v, N); fft.irfft(v, N); fft.hfft(v, N); fft.fft2(m, S); fft.irfftn(m, S, (0, 1))
        fft.fft(m[:0], N); fft.fftfreq(N); fft.rfftfreq(N); polynomial.polynomial.polypow(v, N, 16)
        polynomial.chebyshev.chebpts1(N); polynomial.legendre.legfit(v, v, N); polynomial.polynomial.polyvander(v, N)
        polynomial.hermite.hermvander2d(v, v, (N, N)); polynomial.chebyshev.chebder(v, N)
        polynomial.legendre.leggauss(N); polynomial.Polynomial.basis(N).coef; random.rand(N).shape
        random.randn(N, N).shape; random.randint(0, 5, S).shape; random.permutation(N).shape; random.choice(5, S).shape
        """,
    ),
    *listed(
        "",
        """
        v[N]; v[N:]; v[::N]; m[::N, ::N] + 1; m[::N].T.copy(); v[[N]]; v.flat[N]; v.item(N); m[::N].sum(0); m[::N] @ m
        m[:, ::N].cumsum(1); v[::N].strides[0] * 0; xp.broadcast_to(v[0], S).copy(); xp.broadcast_to(v[0], S) + 1
        xp.sort(xp.broadcast_to(v[0], S)); xp.broadcast_to(v[0], S).cumsum(); xp.broadcast_to(v[0], S).ravel()[:0]
        xp.outer(*[xp.broadcast_to(v[0], N)] * 2); xp.zeros((N, 0), "i1") @ xp.zeros((0, N), "i1")
        xp.zeros((N, 0), "i1").astype("c16"); xp.zeros((0, N), "i1").view("i2"); repr(xp.zeros((0, N), "i1"))[:0]
        """,
    ),
    *listed(
        "rng.",
        """
        random(S).shape; normal(size=S).shape; integers(5, size=S).shape; integers(N).shape; gamma(2, size=S).shape
        poisson(3, S).shape; poisson(N, 2).shape; binomial(N, 0.5, 2).shape; choice(N, 2).shape; choice(v, N).shape
        choice(N, 2, replace=False).shape; choice(v, N, replace=False).shape; permutation(N).shape
        multinomial(N, [0.5, 0.5]).shape; multinomial(3, [0.5, 0.5], S).shape; dirichlet(v, S).shape
        multivariate_normal(v[:2], xp.eye(2), S).shape; hypergeometric(N, N, 2).shape
        multivariate_hypergeometric([3, 4], 2, S).shape; multivariate_hypergeometric([N, N], 2).shape
        """,
    ),
]

# NumPy lacks these, or else its sizes wrap round, and it then answers, hangs or crashes.
ALONE = [
    *listed(
        "bc.",
        """
        indices(S, sparse=True); tile(v[:0], N); repeat(m, N, 1); repeat(v[:4], [N] * 4); unravel_index(1, S)
        tensordot(m, m, N); random.bytes(N); array(v).resize(S); concatenate([bc.broadcast_to(im[0, 0, 0], N)] * 4)
        array_split(v, N); diff(v, N); polyder(v, N); polyint(v, N); take(v, [N], mode="wrap"); poly1d([1, 2]) ** N
        polynomial.chebyshev.chebint(v, N); random.default_rng(0).spawn(N); fft.dct(v, n=N); fft.idstn(m, s=S)
        fft.hfft2(m, S); fft.next_fast_len(N); fft.prev_fast_len(N); fft.Plan(S, "c8"); fft.Plan((N,), "f4")
        rand.Sobol(N); rand.Sobol(2).random(N); rand.Sobol(2).random_base2(N); rand.Sobol(2).fast_forward(N)
        rand.Sobol(2, bits=N); rand.curand.Generator().normal(size=S); rand.curand.Generator(offset=N).random_raw(2)
        rand.PCG64(1).random_raw(N); rand.PCG64(1).jumped(N); solver.eigh(m, subset_by_index=(0, N))
        solver.qr(m, lwork=N); blas.getrs(m, [N] * 4, m); blas.host_gemm(1, np.eye(2), np.eye(2), tile=N)
        tensor.contract_path("ab,bc", S, S, shapes=True); tensor.ContractionPlan("ab,cb", S, S, shapes=True)
        tensor.BlockSparseTensor([(N, 2)] * 2, {}).to_dense(); compress.compress(v, level=N)
        compress.decompress(bc.compress.compress(v), max_bytes=N)
        compress.decompress(bc.compress.compress(v, "lz4"), "lz4", dtype="f8", shape=S); compress.crc32(v, N)
        io.read_csv(io.StringIO("a\\n1"), nrows=N); io.read_csv(io.StringIO("a\\n1"), skiprows=N)
        """,
    ),
    *listed(
        "bc.sparse.",
        """
        csr_array(S); csc_array(S); coo_array(S); bsr_array(S); coo_array(S).toarray(); coo_array(S).tocsr()
        coo_array(S).sum(axis=0); coo_array(S).T @ bc.sparse.coo_array(S); coo_array(S).reshape(-1)
        bsr_array(m, blocksize=S); eye(N); eye(2, N); eye(3, k=N); eye_array(N, 0); identity(N)
        diags([1], [0], shape=S); diags([1], [N], shape=(3, 3)); diags_array([v], offsets=[N])
        spdiags(m, [0, 1, 2, 3], N, N); random(N, N); random(N, 2, 1e-18); random_array(S, density=1e-20); tril(m, N)
        triu(m, N); csr_array(m).reshape(S); csr_array(m).resize(S); csr_array(m).diagonal(N)
        csr_array(m).setdiag(1, N); csr_array(m)[N, 0]; csr_array(m)[::N, :N]
        kron(*[bc.sparse.coo_array(([1.0], ([0], [0])), (N, N))] * 2); coo_array(([1.0], ([N], [N])))
        vstack([bc.sparse.coo_array((N, 2))] * 4); block_diag([bc.sparse.coo_array((N, 2))] * 4)
        linalg.LinearOperator(S, lambda x: x); linalg.cg(m @ m.T, v[:4], maxiter=N); linalg.gmres(m, v[:4], restart=N)
        linalg.eigsh(m + m.T, N); linalg.eigsh(m + m.T, 1, ncv=N); linalg.lsqr(m, v[:4], iter_lim=N)
        """,
    ),
    *listed(
        "bc.ndimage.",
        """
        uniform_filter(m, N); uniform_filter1d(v, N); maximum_filter(m, N); minimum_filter1d(v, N); median_filter(m, N)
        median_filter(m, S); rank_filter(m, N, 3); percentile_filter(m, 50, N); gaussian_filter(m, N)
        gaussian_laplace(m, N); gaussian_filter(m, 1, radius=N); gaussian_filter(m, 1, truncate=N)
        gaussian_filter1d(v, 1, order=N); correlate(m, m, origin=N); correlate1d(v, v, origin=N); grey_erosion(m, N)
        white_tophat(m, S); sobel(m, N); generic_filter(m, bc.sum, N); generic_filter1d(v, lambda a, b: None, N)
        vectorized_filter(m, bc.sum, size=N); binary_erosion(m, iterations=N); binary_dilation(m, iterations=N)
        binary_opening(m, iterations=N); generate_binary_structure(N, 1); generate_binary_structure(2, N)
        iterate_structure(m[:3, :3], N); zoom(m, N); shift(m, N); rotate(m, N); spline_filter(m, N)
        affine_transform(m, np.eye(2), output_shape=S); geometric_transform(m, lambda p: p, S)
        map_coordinates(v, [[N]], mode="wrap"); find_objects(i, N); find_objects([N]); histogram(v, 0, 1, N)
        sum_labels(v, i, [N]); mean(v[:1], [N], [N]); fourier_gaussian(m, 1, N)
        """,
    ),
    *listed(
        "bc.image.",
        """
        resize(im, S); resize(im, (N, 2)); resize(im, scale=N); crop(im, 0, 0, N, N); crop(im, N, N, 2, 2)
        center_crop(im, S); crop_and_resize(im, [[0, 0, 2, 2]], S); crop_and_resize(im, [[0, 0, N, N]], (2, 2))
        pad(im, N); copy_make_border(im, N, 0, 0, 0); pad_and_stack([im], S); pad_and_stack([im], top=N)
        erase(im, [[0, 0, N, N]]); warp_affine(im, np.eye(2, 3), S); warp_perspective(im, np.eye(3), S); rotate(im, N)
        box_blur(im, N); gaussian_blur(im, N); gaussian_blur(im, sigma=N); median_blur(im, N); motion_blur(im, N)
        sobel(im, 1, 0, N); sobel(im, N, 0); laplacian(im, N); bilateral_filter(im, N, 1, 1)
        bilateral_filter(im, 0, 1, N); erode(im, N); dilate(im, iterations=N); morphology(im, "open", iterations=N)
        structuring_element("ellipse", N); filter2d(im, m, anchor=(N, N)); adaptive_threshold(im[..., 0], N)
        canny(im, 1, 2, N); histogram(im, N); clahe(im, tiles=(N, N)); posterize(im, N); encode(im, quality=N)
        decode(bc.image.encode(im), region=(0, 0, N, N)); npp.resize(im, S); npp.box_blur(im, N)
        npp.gaussian_blur(im, N); npp.median_blur(im, N); npp.max_filter(im, N); npp.warp_affine(im, np.eye(2, 3), S)
        npp.left_shift(im, N); npp.add(im, im, scale_factor=N)
        """,
    ),
    *listed(
        "bc.dnn.",
        """
        conv2d(t, w, stride=N); conv2d(t, w, padding=N); conv2d(t, w, dilation=N); conv2d(t, w, groups=N)
        conv2d(t, w, padding=2**30 + N % 2); conv_transpose2d(t, w, stride=N); conv_transpose2d(t, w, output_padding=N)
        conv_transpose2d(t, w, stride=2**29 + N % 2); max_pool2d(t, N); max_pool2d(t, 2, N)
        avg_pool2d(t, N, padding=N // 2); avg_pool2d(t, 2, divisor_override=N); adaptive_avg_pool2d(t, S)
        adaptive_max_pool2d(t, N); adaptive_avg_pool2d(t, 2**30 + N % 2); affine_grid(t[:, :, 0, :3], (1, 1, N, N))
        layer_norm(t, S); group_norm(t, N); local_response_norm(t, N); softmax(t, N)
        cross_entropy(m, i[:4], ignore_index=N); dropout(t, seed=N); ctc_loss(t[0], [[1]] * 6, [N] * 6, [1] * 6)
        ctc_loss(t[0], [[1]] * 6, [2] * 6, [N] * 6); lstm(t[0], None, [m, m], num_layers=N); Graph().input(S, "f4")
        """,
    ),
    *listed(
        "bc.cuda.",
        """
        Memory(N); PinnedMemory(N); pinned_empty(S); pitched_empty(S); CudaArray(S, "f4")
        """,
    ),
]
