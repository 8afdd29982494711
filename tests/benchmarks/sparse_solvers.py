#!/usr/bin/env python3
"""Time the sparse solvers on a GPU, beside CuPy's, on the five-point Laplacian of a square grid, in float64.

Figures are the least wall time of a few runs, in milliseconds, with the device synchronized.

python tests/benchmarks/sparse_solvers.py                  # everything
python tests/benchmarks/sparse_solvers.py cg --side 1000   # a million unknowns
"""

import argparse
import importlib
import time
import warnings
from types import SimpleNamespace

import numpy as np
import scipy.sparse

import baracuda as bc


def laplacian(side, drift=0.0):
    line = scipy.sparse.diags_array([-1 - drift, 2, -1 + drift], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))


def libraries():
    cupy, sparse, linalg = map(importlib.import_module, ("cupy", "cupyx.scipy.sparse", "cupyx.scipy.sparse.linalg"))
    ours = importlib.import_module("baracuda.sparse.linalg")
    return {
        "baracuda": SimpleNamespace(la=ours, array=bc.asarray, csr=bc.sparse.csr_array, wait=bc.synchronize),
        "cupy": SimpleNamespace(
            la=linalg, array=cupy.asarray, csr=sparse.csr_matrix, wait=cupy.cuda.Device().synchronize
        ),
    }


def preconditioned(lib, A, b):
    M = lib.la.jacobi(A) if hasattr(lib.la, "jacobi") else lib.csr(scipy.sparse.eye_array(len(b), format="csr") / 4)
    return lambda: lib.la.cg(A, b, rtol=1e-6, M=M)[0]


def gmres(lib, A, b):
    restarts = 10 if hasattr(lib.la, "jacobi") else 10 * 20  # CuPy counts steps
    return lambda: lib.la.gmres(A, b, rtol=1e-12, restart=20, maxiter=restarts)[0]


def lsqr(lib, A, b):
    if hasattr(lib.la, "lsmr"):  # CuPy's lsqr is a direct solver, and this does the same work in a step
        return lambda: lib.la.lsmr(A, b, atol=0, btol=0, maxiter=200)[0]
    return lambda: lib.la.lsqr(A, b, atol=0, btol=0, iter_lim=200)[0]


def eigsh(lib, A, b):
    spiked = A + lib.csr(scipy.sparse.diags_array(30 / np.arange(1.0, len(b) + 1)).tocsr())
    return lambda: lib.la.eigsh(spiked, 6, which="LA", tol=1e-10)[0]


def solving(name):
    def prepare(lib, A, b):
        factor = getattr(lib.la, name)(A)
        return lambda: factor.solve(b)

    return prepare


def refactoring(name):
    def prepare(lib, A, b):
        factor = getattr(lib.la, name)(A)
        return (lambda: factor.refactor(A)) if hasattr(factor, "refactor") else lambda: lib.la.splu(A) and None

    return prepare


def one_call(name, **options):
    def prepare(lib, A, b):
        solve = getattr(lib.la, name)
        return lambda: solve(A, b, **options)[0] if options else solve(A, b)

    return prepare


# A name, and then the side of the grid, its drift, and what prepares the timed function.
CASES = {
    "cg": (1000, 0, one_call("cg", rtol=1e-6)),
    "cg-jacobi": (1000, 0, preconditioned),
    "cg-small": (100, 0, one_call("cg", rtol=1e-6)),
    "bicgstab": (1000, 0.1, one_call("bicgstab", rtol=1e-12, maxiter=200)),
    "gmres": (1000, 0.1, gmres),
    "lsqr": (1000, 0.1, lsqr),
    "eigsh": (1000, 0, eigsh),
    "spsolve": (100, 0, one_call("spsolve")),
    "spsolve-general": (100, 0.1, one_call("spsolve")),
    **{f"{name}-solve": (100, 0, solving(name)) for name in ("cholesky", "splu", "qr")},
    **{f"{name}-refactor": (100, 0, refactoring(name)) for name in ("cholesky", "splu", "qr")},
}


def measure(lib, prepare, host, runs):
    b = np.random.default_rng(0).normal(size=host.shape[0])
    try:
        run = prepare(lib, lib.csr(host), lib.array(b))
    except AttributeError:
        return None, "absent"
    times = []
    for _ in range(1 + runs):
        lib.wait()
        start = time.perf_counter()
        x = run()
        lib.wait()
        times.append(1e3 * (time.perf_counter() - start))
    best = min(times[1:])
    if x is None:
        return best, f"{best:.1f}"
    x = x.get()
    check = (
        f"residual {np.linalg.norm(host @ x - b) / np.linalg.norm(b):.2e}" if len(x) == len(b) else f"sum {x.sum():.8f}"
    )
    return best, f"{best:.1f} (first {times[0]:.0f}, {check})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--side", type=int)
    parser.add_argument("--runs", type=int, default=3)
    args, peers, matrices = parser.parse_args(), libraries(), {}
    warnings.simplefilter("ignore")
    for name in args.cases or CASES:
        side, drift, prepare = CASES[name]
        key = args.side or side, drift
        host = matrices[key] = matrices[key] if key in matrices else laplacian(*key)
        (ours, first), (theirs, second) = (measure(lib, prepare, host, args.runs) for lib in peers.values())
        ratio = f", {theirs / ours:.2f}x" if ours and theirs else ""
        print(f"{name}, {host.shape[0]:,} unknowns: baracuda {first}, cupy {second}{ratio}", flush=True)


if __name__ == "__main__":
    main()
