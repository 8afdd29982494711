"""Solve Poisson's equation on the unit square in three ways, and check each against the exact solution.

python docs/examples/poisson.py [points along a side]
"""

import sys
import time
import warnings

import baracuda as bc
from baracuda.sparse import linalg

on_gpu = bc.zeros(1).device != "cpu"
n = int(sys.argv[1]) if len(sys.argv) > 1 and sys.argv[1].isdigit() else 255 if on_gpu else 47
h = 1 / (n + 1)

# -(u_xx + u_yy) = f, with u = 0 on the edges.
points = bc.arange(1, n + 1) * h
x, y = points[:, None], points[None, :]
exact = (x * (1 - x) * bc.exp(x) * bc.sin(bc.pi * y)).ravel()
f = ((x * (3 + x) + bc.pi**2 * x * (1 - x)) * bc.exp(x) * bc.sin(bc.pi * y)).ravel()

line = bc.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)) / h**2
identity = bc.sparse.eye_array(n)
A = (bc.sparse.kron(line, identity) + bc.sparse.kron(identity, line)).tocsr()


def stencil(u):
    """The same product with no matrix. It fuses with the solver's own arithmetic."""
    u = bc.pad(u.reshape(n, n), 1)
    return (4 * u[1:-1, 1:-1] - u[:-2, 1:-1] - u[2:, 1:-1] - u[1:-1, :-2] - u[1:-1, 2:]) / h**2


def conjugate_gradients(operator):
    u, info = linalg.cg(operator, f, rtol=1e-9)
    assert info == 0
    return u


warnings.filterwarnings("ignore", "The ordering for sparse")  # on a GPU, that step runs on the host
methods = {
    "CG with the matrix": lambda: conjugate_gradients(A),
    "CG with the stencil": lambda: conjugate_gradients(linalg.LinearOperator(A.shape, stencil, dtype=float)),
    "Cholesky": lambda: linalg.cholesky(A).solve(f),
}
print(f"{n * n:,} unknowns on {A.device}")
for name, solve in methods.items():
    start = time.perf_counter()
    error = float(abs(solve() - exact).max())
    print(f"{name:20} error {error:.2e}, {time.perf_counter() - start:.2f} s with its compiles")
    assert error < h**2, "the five-point stencil is of second order"
