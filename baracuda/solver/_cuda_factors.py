"""The CUDA forms of the Cholesky and QR factorizations. See ``_packing.Packed`` for their arguments."""

from baracuda._backends.cuda.addresses import ADDRESS_BYTES, address_lister
from baracuda._backends.cuda.card import Card
from baracuda._backends.protocol import Task
from baracuda._backends.sections import carving
from baracuda._compiler.layout import Layout
from baracuda._driver.status import check
from baracuda.bindings.cublas import FillMode, Operation, SideMode
from baracuda.solver import _kernels
from baracuda.solver._cusolver import INFO_BYTES, Routine, Stack, Sweep, TypedRoutine, call, handle
from baracuda.solver._kernels import Product
from baracuda.solver._methods import BATCHED


def plan_cholesky(card: Card, matrices: Layout, method: str) -> Task:
    a = Stack.of(matrices)
    if method != BATCHED:
        potrf = Routine(card, "potrf", lambda factor=0: (FillMode.LOWER, a.rows, a.type, factor, a.rows, a.type))
        return Sweep([a], lambda _: potrf).task()
    handle(card)
    list_addresses, batches = address_lister(card, a.step, a.length), a.batches()
    name = f"cusolverDn{a.typed('potrfBatched')}"

    def run(factor: int, info: int, addresses: int) -> None:
        list_addresses(addresses, factor)
        for first, count in batches:
            matrices = (a.rows, addresses + first * ADDRESS_BYTES, a.rows)
            call(name, handle(card), FillMode.LOWER, *matrices, info + first * INFO_BYTES, count)

    return Task(run, a.length * ADDRESS_BYTES, 1 + len(batches))


def _geqrf(card: Card, a: Stack) -> Sweep:
    a.check_not_too_tall("QR", a.columns - 1)  # it is enough that the last column begins in range
    geqrf = Routine(card, "geqrf", lambda r=0, tau=0: (a.rows, a.columns, a.type, r, a.rows, a.type, tau, a.type))
    return Sweep([a, a.vectors(a.dtype)], lambda _: geqrf)


def plan_reflectors(card: Card, matrices: Layout, scales: Layout, orders: Layout, method: str) -> Task:
    a = Stack.of(matrices)
    if method == BATCHED:
        find = _kernels.reflector_finder(card, a, orders.size > 0)
        return Task(lambda r, tau, order, info, norms: find(r, tau, order, norms), orders.size * a.dtype.itemsize)
    geqrf = _geqrf(card, a)
    return geqrf.task()._replace(run=lambda r, tau, order, info, workspace: geqrf(r, tau, info, workspace))


def plan_qr(card: Card, matrices: Layout, bases: Layout, method: str) -> Task:
    a, basis = Stack.of(matrices), Stack.of(bases)
    m, k, scales = a.rows, a.short_side, a.vectors(a.dtype)
    basis.check_countable("forming Q")
    if method == BATCHED:
        find = _kernels.reflector_finder(card, a, False)
        form = _kernels.reflector_applier(card, a, basis.columns, Product.Q_ITSELF)

        def run_kernels(r: int, q: int, info: int, tau: int) -> None:
            find(r, tau, 0, 0)
            form(q, r, tau)

        return Task(run_kernels, scales.nbytes, 2)

    geqrf, name = _geqrf(card, a), a.typed("orgqr", "ungqr")
    routine = TypedRoutine(card, name, a.dtype.itemsize, lambda q=0, tau=0: (m, basis.columns, k, q, m, tau))
    orgqr = Sweep([basis, scales], lambda _: routine)

    def run(r: int, q: int, info: int, tau: int, workspace: int) -> None:
        geqrf(r, tau, info, workspace)
        if basis.columns > k:
            card.clear(q, basis.nbytes)
        for i in range(a.length):
            copy = (basis.at(q, i), a.at(r, i), m * k * a.dtype.itemsize)
            check(card.context.cuda.cuMemcpyDtoDAsync(*copy, card.stream.handle), "copying reflectors")
        orgqr(q, tau, info, workspace)

    return carving(run, (scales.nbytes, max(geqrf.workspace, orgqr.workspace)), 2 * a.length)


def plan_reflection(card: Card, sides: Layout, factors: Layout, scales: Layout, adjoint: bool, method: str) -> Task:
    a, b = Stack.of(factors), Stack.of(sides)
    if method == BATCHED:
        apply = _kernels.reflector_applier(card, a, b.columns, Product.BY_ADJOINT if adjoint else Product.BY_Q)
        return Task(lambda x, info, r, tau, scratch: apply(x, r, tau))
    for each in a, b:
        each.check_countable("multiplying by Q")
    operation = Operation.N if not adjoint else Operation.C if a.dtype.kind == "c" else Operation.T
    problem = (SideMode.LEFT, operation, a.rows, b.columns, a.short_side)
    name = a.typed("ormqr", "unmqr")
    routine = TypedRoutine(card, name, a.dtype.itemsize, lambda x=0, r=0, tau=0: (*problem, r, a.rows, tau, x, a.rows))
    ormqr = Sweep([b, a, a.vectors(a.dtype)], lambda _: routine)
    return ormqr.task()._replace(run=lambda x, info, r, tau, workspace: ormqr(x, r, tau, info, workspace))
