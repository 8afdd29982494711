"""Launchers for ``kernels/solver/``. Each takes the addresses with which its kernel's struct begins."""

import enum
from collections.abc import Callable, Sequence

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.launching import job_launcher
from baracuda._rounding import ceil_div, power_of_two
from baracuda.dtypes import FACTS, DType
from baracuda.solver._arguments import SAFE_EXPONENTS, real_dtype
from baracuda.solver._cusolver import Stack

Launcher = Callable[..., None]

_THREADS = 128
_WARP = 32
_LARGEST_TEAM = 512
_ROWS_PER_LANE = 4
# With this many matrices the card is full, and smaller teams wait less at their barriers.
_MANY, _TEAM_AMONG_MANY = 512, 256
_JOBS_OF_BLOCKS = ("Elimination", "Reflectors", "SingularValues")  # the teams of the others fit in a warp


class Product(enum.IntEnum):
    BY_Q = 0
    BY_ADJOINT = 1
    Q_ITSELF = 2


def launcher(
    gpu: Gpu, file: str, job: str, function: str, pointers: int, sizes: Sequence[int], total: int, block: int = _THREADS
) -> Launcher:
    """The struct ``job`` holds that many pointers, and then ``sizes``. At least ``total`` threads run ``function``."""
    bound = _LARGEST_TEAM if job in _JOBS_OF_BLOCKS else _THREADS
    fields, blocks = (*[0] * pointers, *sizes), ceil_div(total, block)
    return job_launcher(gpu, f"solver/{file}.cuh", "solver", job, function, fields, blocks, block, bound)


def c_name(dtype: DType) -> str:
    return FACTS[dtype].c_name


def _width(rows: int) -> int:
    return min(_WARP, power_of_two(ceil_div(rows, _ROWS_PER_LANE)))


def _by_teams(
    gpu: Gpu, file: str, job: str, function: str, pointers: int, a: Stack, sizes: Sequence[int], teams: Sequence[int]
) -> Launcher:
    """``teams`` is the lanes in a group, the groups that there is work for, and the number of teams."""
    a.check_countable("a batched kernel")
    width, groups, count = teams
    groups = min(power_of_two(groups), (_LARGEST_TEAM if count < _MANY else _TEAM_AMONG_MANY) // width)
    size = width * groups
    block = size if size > _WARP else _THREADS
    call = f"{function}<{c_name(a.dtype)}>"
    return launcher(gpu, file, job, call, pointers, (*sizes, width, groups, count), size * count, block)


def elimination(gpu: Gpu, a: Stack) -> Launcher:
    """Return ``run(matrices, pivots, info)``."""
    teams = (_width(a.rows), a.columns, a.length)
    return _by_teams(gpu, "lu", "Elimination", "eliminate", 3, a, (a.rows, a.columns), teams)


def row_follower(gpu: Gpu, rows: int, steps: int, count: int) -> Launcher:
    """Return ``run(places, pivots)``."""
    return launcher(gpu, "lu", "Swaps", "follow_rows", 2, (rows, steps, rows * count), rows * count)


def surveyor(gpu: Gpu, a: Stack) -> Launcher:
    """Return ``run(findings, matrices)``, which notes inf and NaN in a word for each matrix that starts at zero."""
    sizes = (a.rows * a.short_side, a.rows * a.columns, a.rows * a.columns * a.length)
    return launcher(gpu, "lu", "Survey", f"survey<{c_name(a.dtype)}>", 2, sizes, sizes[-1])


def mender(gpu: Gpu, a: Stack) -> Launcher:
    """Return ``run(factors, pivots, info, findings, cusolver_pivots)``, which also puts back NaNs that were lost."""
    total = a.short_side * a.length
    return launcher(
        gpu, "lu", "Mending", f"mend<{c_name(a.dtype)}>", 5, (a.rows, a.columns, a.short_side, total), total
    )


def screener(gpu: Gpu, a: Stack) -> Launcher:
    """Return ``run(matrices, contents)``. The second is a word for each matrix, and starts at zero."""
    real = real_dtype(a.dtype)
    size, total = a.step // real.itemsize, a.nbytes // real.itemsize
    sizes = (SAFE_EXPONENTS[real], size, total)
    return launcher(gpu, "screening", "Screening", f"screen<{c_name(real)}>", 2, sizes, total)


def judge(gpu: Gpu, a: Stack, vectors: bool) -> Launcher:
    """Return ``run(doubt, contents, info, w, v)``."""
    real = real_dtype(a.dtype)
    counts = (a.length, a.length * a.rows, a.nbytes // real.itemsize * vectors)
    return launcher(gpu, "screening", "Verdict", f"judge<{c_name(real)}>", 5, counts, max(counts))


def reflector_finder(gpu: Gpu, a: Stack, pivoting: bool) -> Launcher:
    """Return ``run(matrices, tau, order, norms)``. The last two, a number for each column, are for pivoting."""
    teams = (_width(a.rows), a.columns, a.length)
    return _by_teams(gpu, "householder", "Reflectors", "find_reflectors", 4, a, (a.rows, a.columns, pivoting), teams)


def reflector_applier(gpu: Gpu, a: Stack, columns: int, product: Product) -> Launcher:
    """Return ``run(vectors, matrices, tau)``."""
    sizes, teams = (a.rows, a.columns, columns, product), (_width(a.rows), 1, a.length * columns)
    return _by_teams(gpu, "householder", "Products", "apply_reflectors", 3, a, sizes, teams)


def singular_value_finder(gpu: Gpu, a: Stack, u_columns: int) -> tuple[Launcher, list[int]]:
    """Return ``run(matrices, u, s, v, info, *scratch)``, and the sizes of the scratch."""
    a._replace(columns=u_columns).check_countable("a batched kernel")
    sizes, teams = (a.rows, a.columns, u_columns), (_width(a.rows), ceil_div(a.columns, 2), a.length)
    for_vectors = (a, a._replace(rows=a.columns), a.vectors(a.dtype))
    scratch = [a.vectors().nbytes, *[each.nbytes * bool(u_columns) for each in for_vectors]]
    return _by_teams(gpu, "jacobi", "SingularValues", "find_singular_values", 9, a, sizes, teams), scratch


def eigenvalue_finder(gpu: Gpu, a: Stack, vectors: bool) -> Launcher:
    """Return ``run(matrices, w, v, info, triangles, bases)``. The last two are scratch of the size of ``v``."""
    teams = (min(_WARP, power_of_two(a.rows)), 1, a.length)
    return _by_teams(gpu, "eigenvectors", "Eigenvalues", "find_eigenvalues", 6, a, (a.rows, vectors), teams)
