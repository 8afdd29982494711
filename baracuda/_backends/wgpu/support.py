"""What an adapter lacks. It is refused when it is recorded, so that nothing else is lost."""

from baracuda._backends.folds import Step
from baracuda._backends.wgpu.adapter import Adapter
from baracuda._backends.wgpu.library import function_name, type_name
from baracuda._backends.wgpu.procedures import PLANS
from baracuda._backends.wgpu.render import longest_indexed, nesting_of
from baracuda._backends.wgpu.schedules import NARROW_REACH
from baracuda._compiler import ir
from baracuda._compiler.site import Kind, Site
from baracuda._ops.table import Op
from baracuda.dtypes import FLOAT8, INT64, DType, kind
from baracuda.errors import DTypeError, UnsupportedError

_ADVICE = "use the CPU for it, with x.to_device('cpu')"


def check_dtype(adapter: Adapter, dtype: DType) -> None:
    if dtype not in adapter.library.dtypes:
        feature = "shader-int64" if kind(dtype) in "iu" else "shader-f64 and shader-int64"
        reason = "" if dtype in FLOAT8 else f" on {adapter.name}, since it needs {feature}"
        raise DTypeError(f"wgpu has no {dtype}{reason}; use another dtype, or another device")


def missing_operation(adapter: Adapter, name: str, dtypes: tuple[DType, ...]) -> str | None:
    """Say so if the library has no such row of the operation table."""
    if adapter.library.has(function_name(name, dtypes)):
        return None
    return f"{name} of {dtypes[-1]}" if dtypes else name


def missing_atomics(adapter: Adapter, dtype: DType) -> str | None:
    if dtype.itemsize < 8 or adapter.has_atomics64:
        return None
    return f"atomic operations on {dtype}, which need shader-int64-atomic-all-ops"


def check_body(adapter: Adapter, name: str, body: list[ir.Statement]) -> None:
    """Refuse a user's code that the driver would compile wrongly, or as good as never."""
    if adapter.local_length is not None and (length := longest_indexed(body)) > adapter.local_length:
        raise UnsupportedError(
            f"{name!r} indexes a local array of {length:,} elements, and wgpu on {adapter.name} allows "
            f"{adapter.local_length:,}; pass an array with a row for each thread"
        )
    if adapter.nesting is not None and (depth := nesting_of(body)) > adapter.nesting:
        raise UnsupportedError(
            f"{name!r} nests {depth} branches and loops, counting each early return or continue as one, and wgpu on "
            f"{adapter.name} allows {adapter.nesting}"
        )


def _missing_op(adapter: Adapter, op: Op, dtypes: tuple[DType, ...]) -> str | None:
    for routine in op.routines:
        check_body(adapter, routine.name, routine.body)
    return None if op.routines else missing_operation(adapter, op.name, dtypes)


def check_site(adapter: Adapter, site: Site) -> None:
    operands = tuple(each.dtype for each in site.inputs)
    missing = None
    for dtype in (*(each.dtype for each in site.layouts), *operands, site.result, site.out.dtype):
        check_dtype(adapter, dtype)
    if site.kind is Kind.CALL:
        missing = None if site.op.name in PLANS else repr(site.name)
        for step in site.detail:
            if isinstance(step, Step):
                check_dtype(adapter, step.dtype)
                missing = missing or _missing_op(adapter, step.op, (step.dtype, operands[0])[: step.op.arity])
    elif site.kind is Kind.MAP:
        missing = _missing_op(adapter, site.op, operands)
    elif site.kind is Kind.SCATTER and site.op is not None:
        missing = missing_atomics(adapter, site.out.dtype)
    elif site.op is not None and not adapter.library.has(f"{site.op.struct}_start_{type_name(operands[0])}"):
        missing = f"{site.name} of {operands[0]}"
    if INT64 not in adapter.library.dtypes and 2 * max(site.work, site.out.high) >= NARROW_REACH:
        missing = f"loops of {site.work:,} elements, which need shader-int64"
    if missing:
        raise UnsupportedError(f"wgpu has no {missing}; {_ADVICE}")
