"""Some singular values of a matrix or an operator, from the eigenvectors of its smaller Gram matrix."""

from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import as_choice
from baracuda._routines.conversion import as_array, cast
from baracuda.errors import ArgumentError
from baracuda.rand import default_rng
from baracuda.solver import qr, svd
from baracuda.solver._arguments import fresh, real_dtype
from baracuda.solver._stacks import adjoint
from baracuda.sparse.linalg._arguments import as_count, as_tolerance, engine_of, working_dtype
from baracuda.sparse.linalg._eigen import eigsh
from baracuda.sparse.linalg._iterating import dtype_of, product, read_norm, safe_scale
from baracuda.sparse.linalg._matrices import as_operator, prepared
from baracuda.sparse.linalg._operator import LinearOperator


def svds(
    A: Any,
    k: int = 6,
    ncv: int | None = None,
    tol: float = 0,
    which: str = "LM",
    v0: Any = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | str = True,
    solver: str = "arpack",
    rng: Any = None,
    options: Any = None,
    *,
    random_state: Any = None,
) -> Any:
    """Return ``u, s, vh`` for the ``k`` largest singular values, ascending, or with ``which="SM"`` the smallest.

    ``return_singular_vectors`` may be False for ``s`` alone, or "u" or "vh" for None in the other's place. Every
    ``solver`` is ``eigsh``, which takes the other arguments. ``random_state`` is the older name of ``rng``.

    >>> svds([[3.0, 0.0, 0.0], [0.0, 0.0, -4.0]], k=1, return_singular_vectors=False).round(9).tolist()
    [4.0]
    """
    engine = engine_of(A, v0) or get_engine()
    given = as_operator(as_array(A, engine) if isinstance(A, list | tuple) else A, engine)
    (m, n), dtype = given.shape, working_dtype(dtype_of(given))
    k, tol, size, wide = as_count(k, "k", 6), as_tolerance(tol, "tol"), min(m, n), m < n
    if k >= size:
        raise ArgumentError(f"k must be under {size}, the shorter side, not {k}; for all the values, use solver.svd")
    end = {"LM": "LA", "SM": "SA"}[as_choice(which, "which", ("LM", "SM"))]
    as_choice(solver, "solver", ("arpack", "lobpcg", "propack"))
    wanted = return_singular_vectors
    wanted = as_choice(wanted, "return_singular_vectors", ("u", "vh")) if isinstance(wanted, str) else bool(wanted)

    operator = prepared(given, dtype)
    generator = default_rng(next((each for each in (rng, random_state) if each is not None), 0), device=engine.name)
    probe = cast(generator.standard_normal(size, real_dtype(dtype)), dtype)
    image = product(operator, probe, wide)
    scale = safe_scale(image, read_norm(image))  # or the squares of the values could be out of range

    def gram(x: DeviceArray) -> DeviceArray:
        if scale == 1:
            return product(operator, product(operator, x, wide), not wide)
        return product(operator, product(operator, x, wide) * scale, not wide) * scale

    squared = LinearOperator((size, size), gram, dtype=dtype)
    squared._repeatable = operator._repeatable
    start = probe if v0 is None else as_array(v0, engine)  # which also tells eigsh the device
    basis = eigsh(squared, k, which=end, v0=start, ncv=ncv, maxiter=maxiter, tol=tol * tol, rng=generator)[1]
    basis = qr(basis, mode="economic")[0]

    # The values come from the matrix itself, since their squares have lost the digits of the small ones.
    images = cast(operator.rmatmat(basis) if wide else operator.matmat(basis), dtype, copy=False)
    if not wanted:
        return fresh(svd(images, compute_uv=False)[::-1])
    longer, s, turn = svd(images, full_matrices=False)
    shorter = basis @ adjoint(turn)
    u, v = (each[:, ::-1] for each in ((shorter, longer) if wide else (longer, shorter)))
    return None if wanted == "vh" else fresh(u), fresh(s[::-1]), None if wanted == "u" else fresh(adjoint(v))
