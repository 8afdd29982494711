"""``MatmulPlan``: one choice of cuBLASLt's kernel, for many products."""

from collections.abc import Callable, Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Shape
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import as_flag, deliver
from baracuda._routines.conversion import as_array
from baracuda.blas._arguments import checked_output
from baracuda.blas._matmul import Job, checked, compute
from baracuda.blas._storage import on_gpu
from baracuda.cuda._handle import Handle
from baracuda.dtypes import DType
from baracuda.errors import DeviceError, DTypeError, ShapeError


class MatmulPlan(Handle[Callable[..., DeviceArray]]):
    """``matmul`` for operands with the shapes, dtypes and device of these examples, which it does not keep.

    On a GPU it takes the kernel that cuBLASLt's heuristics prefer. With ``autotune`` it waits, times their first 16
    choices on the examples, and keeps the fastest for operands laid out as those are. Kernels sum in different orders,
    so the last bits of a tuned plan's results can differ from another's.
    """

    def __init__(
        self,
        a: Any,
        b: Any,
        *,
        scale_a: Any = None,
        scale_b: Any = None,
        bias: Any = None,
        activation: str | None = None,
        dtype: Any = None,
        tf32: bool = False,
        autotune: bool = False,
    ) -> None:
        job = checked(a, b, scale_a, scale_b, bias, activation, dtype, tf32, None)
        autotune = as_flag(autotune, "autotune")
        operands, result = [(each.shape, each.dtype) for each in (job.a, job.b)], job.result
        options = job.activation, result.dtype, job.tf32
        chosen: dict[Any, Any] = {}

        def choose(problem: Any, candidates: Sequence[Any], milliseconds: Callable[[Any], float]) -> Any:
            chosen[problem] = min(candidates, key=milliseconds) if autotune else candidates[0]
            return chosen[problem]

        @replayed
        def run(a: Any, b: Any, scale_a: Any, scale_b: Any, bias: Any, out: Any) -> DeviceArray:
            job = checked(as_array(a, result.engine), b, scale_a, scale_b, bias, *options, out)
            _check_operands(job, operands, result.engine)
            out = checked_output(out, job.result)
            return deliver(compute(job, lambda problem, candidates, _: chosen.get(problem, candidates[0])), out)

        if on_gpu(result.engine):
            compute(job, choose)
        self._operands, self._result, self._resource = operands, result, run

    @property
    def shape(self) -> Shape:
        """The shape of each result."""
        return self._result.shape

    @property
    def dtype(self) -> DType:
        """The dtype of each result."""
        return self._result.dtype

    def __call__(
        self, a: Any, b: Any, *, scale_a: Any = None, scale_b: Any = None, bias: Any = None, out: Any = None
    ) -> DeviceArray:
        """Return what ``matmul`` would. The examples' scales and bias were not kept, so give them here."""
        return self._open()(a, b, scale_a, scale_b, bias, out)

    def __repr__(self) -> str:
        a, b = (f"{dtype}{list(shape)}" for shape, dtype in self._operands)
        return f"<{'closed ' * self.closed}MatmulPlan {a} @ {b} -> {self.dtype} on {self._result.engine.name}>"


def _check_operands(job: Job, examples: Sequence[tuple[Shape, DType]], engine: Engine) -> None:
    if job.result.engine is not engine:
        raise DeviceError(f"this plan is for {engine.name}, and the operands are on {job.a.device}")
    for name, given, (shape, dtype) in zip("ab", (job.a, job.b), examples, strict=True):
        if given.shape != shape:
            raise ShapeError(f"this plan is for {name} of shape {shape}, not {given.shape}")
        if given.dtype != dtype:
            raise DTypeError(f"this plan is for {name} of dtype {dtype}, not {given.dtype}")
