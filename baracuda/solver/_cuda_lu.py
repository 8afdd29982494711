"""The CUDA forms of the LU factorization and of solving with it. See ``_packing.Packed`` for their arguments."""

from baracuda._backends.cuda.card import Card
from baracuda._backends.protocol import Task
from baracuda._backends.sections import carving
from baracuda._compiler.layout import Layout
from baracuda.bindings.cublas import Operation
from baracuda.dtypes import INT64
from baracuda.solver import _kernels
from baracuda.solver._cusolver import INFO_BYTES, Routine, Stack, Sweep, call, handle
from baracuda.solver._methods import STANDARD


def plan_lu(card: Card, matrices: Layout, swaps: Layout, method: str) -> Task:
    a = Stack.of(matrices)
    if method != STANDARD:
        return carving(_kernels.elimination(card, a), ())
    m, n, kind, wide_pivots = a.rows, a.columns, a.type, a.vectors(INT64)
    a.check_not_too_tall("LU", n)
    routine = Routine(card, "getrf", lambda lu, at: (m, n, kind, lu, m, at, kind), lambda: (m, n, kind, 0, m, kind))
    getrf = Sweep([a, wide_pivots], lambda _: routine)
    survey, mend = _kernels.surveyor(card, a), _kernels.mender(card, a)

    def run(lu: int, pivots: int, info: int, findings: int, from_one: int, workspace: int) -> None:
        card.clear(findings, a.length * INFO_BYTES)
        survey(findings, lu)
        getrf(lu, from_one, info, workspace)
        mend(lu, pivots, info, findings, from_one)

    return carving(run, (a.length * INFO_BYTES, wide_pivots.nbytes, getrf.workspace), getrf.launches + 2)


def plan_substitution(card: Card, sides: Layout, factors: Layout, swaps: Layout, trans: str) -> Task:
    a, b = Stack.of(factors), Stack.of(sides)
    n, kind, p = a.rows, a.type, a.vectors(swaps.dtype)
    handle(card)

    def run(x: int, info: int, lu: int, pivots: int, scratch: int) -> None:
        solver = handle(card)
        for i in range(a.length):
            system = (Operation[trans], n, b.columns, kind, a.at(lu, i), n, p.at(pivots, i), kind, b.at(x, i), n)
            call("cusolverDnXgetrs", solver, solver.options["Params"], *system, info + i * INFO_BYTES)

    return Task(run, 0, a.length)


def plan_row_places(card: Card, places: Layout, swaps: Layout) -> Task:
    rows = places.shape[-1]
    follow = _kernels.row_follower(card, rows, swaps.shape[-1], places.size // rows)
    return Task(lambda out, info, pivots, scratch: follow(out, pivots))
