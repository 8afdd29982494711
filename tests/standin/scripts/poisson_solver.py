"""Poisson's equation by a sparse matrix, by a matrix-free operator, and by a sine transform."""

import numpy as np
import scipy.fft
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

n = 190
h = 1 / (n + 1)
grid = h * np.arange(1, n + 1)
x, y = grid[:, None], grid[None, :]
exact = np.sin(np.pi * x) * np.sin(2 * np.pi * y) + 0.1 * np.sin(5 * np.pi * x) * np.sin(3 * np.pi * y)

line = sp.diags([-np.ones(n - 1), 2 * np.ones(n), -np.ones(n - 1)], [-1, 0, 1])
A = sp.kronsum(line, line, format="csr") / h**2
b = A @ exact.ravel()


def laplacian(v):
    padded = np.pad(v.reshape(n, n), 1)
    result = 4 * padded[1:-1, 1:-1] - padded[2:, 1:-1] - padded[:-2, 1:-1] - padded[1:-1, 2:] - padded[1:-1, :-2]
    return result.ravel() / h**2


def conjugate_gradients(apply, b):
    u = np.zeros_like(b)
    r = b.copy()
    p, size = r.copy(), r @ r
    for count in range(1, 100):
        q = apply(p)
        step = size / np.dot(p, q)
        u += step * p
        r -= step * q
        size, previous = r @ r, size
        if np.sqrt(size) < 1e-8 * np.linalg.norm(b):
            return u, count
        p = r + size / previous * p
    raise RuntimeError("no convergence")


for name, apply in [("matrix", A.dot), ("stencil", laplacian)]:
    u, count = conjugate_gradients(apply, b)
    print(name, count, np.abs(u - exact.flatten()).max() < 1e-7)

u, status = cg(LinearOperator(A.shape, laplacian, dtype=float), b, rtol=1e-9)
np.testing.assert_allclose(u.reshape(n, n), exact, atol=1e-7)
eigenvalues = (2 - 2 * np.cos(np.pi * grid)) / h**2
u = scipy.fft.idstn(scipy.fft.dstn(b.reshape(n, n), type=1) / np.add.outer(eigenvalues, eigenvalues), type=1)
print(status, np.allclose(u, exact), f"{np.trapezoid(np.trapezoid(u**2, dx=h), dx=h):.6f}")
