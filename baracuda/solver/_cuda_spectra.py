"""The CUDA forms of the SVD and of the eigenproblems. See ``_packing.Packed`` for their arguments."""

import ctypes

from baracuda._backends.cuda.card import Card
from baracuda._backends.protocol import Task
from baracuda._backends.sections import carving
from baracuda._compiler.layout import Layout
from baracuda._driver.status import check
from baracuda.bindings import cusolver
from baracuda.bindings.cublas import FillMode
from baracuda.bindings.cusolver import EigMode
from baracuda.dtypes import COMPLEX64
from baracuda.solver import _kernels
from baracuda.solver._cusolver import BATCH_MATRICES, INFO_BYTES, Arguments, Routine, Stack, Sweep, TypedRoutine
from baracuda.solver._methods import BATCHED, JACOBI, JACOBI_BATCHED, STANDARD

# XsyevBatched takes up to a megabyte of workspace for the smallest matrix.
_SYEV_BATCH = 512


class _Polar(Routine):
    """gesvdp perturbs a matrix that is nearly singular. Its results are then inexact, and so count as a failure."""

    def __init__(self, card: Card, arguments: Arguments) -> None:
        self._perturbation = ctypes.c_double()
        super().__init__(card, "gesvdp", arguments, report=[ctypes.byref(self._perturbation)])

    def __call__(self, *addresses: int, workspace: int, info: int) -> None:
        card = self._card
        super().__call__(*addresses, workspace=workspace, info=info)
        card.stream.synchronize()
        if self._perturbation.value:
            check(card.context.cuda.cuMemsetD32Async(info, 1, 1, card.stream.handle), "setting a status")


def plan_svd(card: Card, matrices: Layout, left: Layout, values: Layout, right: Layout, method: str) -> Task:
    a, u, v = Stack.of(matrices), Stack.of(left), Stack.of(right)
    if method == BATCHED:
        return carving(*_kernels.singular_value_finder(card, a, u.columns))
    m, n, kind, s = a.rows, a.columns, a.type, a.vectors()
    job, thin = EigMode(u.columns > 0), u.columns <= n

    def problem(work: int = 0, u: int = 0, values: int = 0, v: int = 0) -> tuple[int, ...]:
        return m, n, kind, work, m, s.type, values, kind, u, m, kind, v, n, kind

    def jacobi_problem(work: int = 0, u: int = 0, values: int = 0, v: int = 0) -> tuple[int, ...]:
        return m, n, work, m, values, u, m, v, n

    def make(_: int) -> Routine | TypedRoutine:
        if method == STANDARD:
            letter = ord("N" if not job else "S" if thin else "A")
            return Routine(card, "gesvd", lambda *addresses: (letter, letter, *problem(*addresses)))
        if method == JACOBI:
            u._replace(columns=max(n, u.columns)).check_countable("the Jacobi method")
            name, size = a.typed("gesvdj"), a.dtype.itemsize
            return TypedRoutine(card, name, size, lambda *at: (job, thin, *jacobi_problem(*at)), "GesvdjInfo")
        return _Polar(card, lambda *addresses: (job, thin, *problem(*addresses)))

    def make_batched(count: int) -> TypedRoutine:
        name, size = a.typed("gesvdjBatched"), a.dtype.itemsize
        return TypedRoutine(card, name, size, lambda *at: (job, *jacobi_problem(*at)), "GesvdjInfo", [count])

    batched = method == JACOBI and a.length > 1 and m <= JACOBI_BATCHED and (u.columns == m or not job)
    calls = (make_batched, BATCH_MATRICES) if batched else (make, 1)
    if job or method == STANDARD:
        return Sweep([a, u, s, v], *calls).task()

    # The other routines write vectors even when they are asked for none.
    u, v = a._replace(columns=m if batched else n), a._replace(rows=n)
    sweep = Sweep([a, u, s, v], *calls)

    def run(work: int, _u: int, values: int, _v: int, info: int, spare_u: int, spare_v: int, workspace: int) -> None:
        sweep(work, spare_u, values, spare_v, info, workspace)

    return carving(run, (u.nbytes, v.nbytes, sweep.workspace), sweep.launches)


def plan_eigh(card: Card, matrices: Layout, values: Layout, vectors: bool, lower: bool, method: str) -> Task:
    a = Stack.of(matrices)
    n, w = a.rows, a.vectors()
    if method == JACOBI:
        a.check_countable("the Jacobi method")
        batched = a.length > 1 and n <= JACOBI_BATCHED
    else:
        batched = method == BATCHED and hasattr(cusolver.library(), "cusolverDnXsyevBatched")
    # The first releases of XsyevBatched are reported to fail at random on the lower triangle of complex64.
    start = (EigMode(vectors), FillMode.UPPER if batched and a.dtype == COMPLEX64 else FillMode.LOWER, n)

    def make(count: int) -> Routine | TypedRoutine:
        last = [count] * batched
        if method == JACOBI:
            name = a.typed("syevj", "heevj") + "Batched" * batched
            return TypedRoutine(card, name, a.dtype.itemsize, lambda v=0, at=0: (*start, v, n, at), "SyevjInfo", last)
        name = "syevBatched" if batched else "syevd"
        return Routine(card, name, lambda v=0, at=0: (*start, a.type, v, n, w.type, at, a.type), last=last)

    return Sweep([a, w], make, 1 if not batched else BATCH_MATRICES if method == JACOBI else _SYEV_BATCH).task()


def plan_screened_eigh(card: Card, matrices: Layout, values: Layout, vectors: bool, lower: bool, method: str) -> Task:
    a, eigh = Stack.of(matrices), plan_eigh(card, matrices, values, vectors, lower, method)
    screen, judge, words = _kernels.screener(card, a), _kernels.judge(card, a, vectors), a.length * INFO_BYTES

    def run(v: int, w: int, doubt: int, contents: int, workspace: int) -> None:
        info = contents + words
        card.clear(contents, 2 * words)
        screen(v, contents)
        eigh.run(v, w, info, workspace)
        judge(doubt, contents, info, w, v)

    return carving(run, (2 * words, eigh.scratch), eigh.launches + 2)


def plan_eig(card: Card, matrices: Layout, values: Layout, vectors: Layout, method: str) -> Task:
    a, v = Stack.of(matrices), Stack.of(vectors)
    if method == BATCHED:
        return carving(_kernels.eigenvalue_finder(card, a, v.columns > 0), (v.nbytes, v.nbytes))
    n, kind, w = a.rows, a.type, a.vectors(values.dtype)
    jobs = (EigMode.NOVECTOR, EigMode(v.columns > 0))

    def arguments(work: int = 0, at: int = 0, right: int = 0) -> tuple[int, ...]:
        return *jobs, n, kind, work, n, w.type, at, kind, 0, n, kind, right, n, kind

    return Sweep([a, w, v], lambda _: Routine(card, "geev", arguments)).task()
