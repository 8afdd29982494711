"""What an elementwise operation does with operands of some types, and from that, its site for any sizes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import FRESH
from baracuda._compiler.layout import Layout, broadcast_pair, broadcast_shapes, dense_like, intern
from baracuda._compiler.site import Input, Site, Source
from baracuda._compiler.template import Template
from baracuda._engine.engine import Engine
from baracuda._ops.table import Op
from baracuda._ops.typing_rules import Operand, resolve
from baracuda.dtypes import FLOAT32, FLOAT64, DType, kind, to_argument
from baracuda.errors import DTypeError, ShapeError


class Rule:
    """An operand is described by its layout, by a scalar's class, or by a tuple that holds a fixed scalar."""

    __slots__ = ("_result", "_template", "bounds", "fixes")

    def __init__(
        self,
        op: Op,
        described: list[Any],
        types: Sequence[Operand],
        out: Layout | None,
        dtype: DType | None,
        casting: Any,
    ) -> None:
        *loop, result = resolve(op, types, dtype, casting)
        if out is not None and not np.can_cast(result, out.dtype, casting):
            raise DTypeError(
                f"Cannot cast ufunc {op.name!r} output from {result!r} to {out.dtype!r} with rule {casting!r}"
            )
        sources = [_SOURCES.get(type(each), Source.SCALAR) for each in described]
        inputs = tuple(Input(*pair) for pair in zip(sources, loop, strict=True))
        dtypes = (result if out is None else out.dtype, *[each.dtype for each in described if type(each) is Layout])
        self._template = Template(op, inputs, dtypes, fresh=out is None, result=result)
        self._result = result
        self.fixes = Source.FIXED in sources
        # The scalars that an operator may record unconverted, or None if operators do not use this rule.
        plain = dtype is None and casting == "same_kind" and op in FRESH and op.name != "power" and len(loop) <= 2
        self.bounds: Any = _bounds(described, loop) if plain else None

    def site(self, engine: Engine, reads: tuple[Layout, ...], out: Layout | None) -> Site:
        """Return the site for array operands with these layouts. If it ``fixes``, its values are yet to be set."""
        if out is not None:
            shape = out.shape
            for each in reads:
                if each.shape != shape and each.shape and broadcast_pair(shape, each.shape) != shape:
                    _check_output(reads, out)
            return self._template.site(out, reads)
        shape = ()
        for each in reads:
            if not shape:
                shape = each.shape
            elif each.shape != shape and each.shape:
                shape = broadcast_pair(shape, each.shape) or broadcast_shapes([read.shape for read in reads])
        if len(shape) == 1:
            return self._template.site(intern(engine, self._result, shape, (1,)), reads)
        return self._template.site(dense_like(engine, self._result, shape, reads), reads)

    def site_for(self, engine: Engine, described: Sequence[Any], out: Layout | None) -> Site:
        site = self.site(engine, tuple([each for each in described if type(each) is Layout]), out)
        if self.fixes:
            site.inputs = tuple(
                Input(source, dtype, to_argument(each[0], dtype) if source is Source.FIXED else None)
                for each, (source, dtype, _) in zip(described, site.inputs, strict=True)
            )
        return site


_SOURCES: dict[type, Source] = {Layout: Source.ARRAY, tuple: Source.FIXED}


def _check_output(reads: tuple[Layout, ...], out: Layout) -> None:
    shape = broadcast_shapes([each.shape for each in (*reads, out)])
    if shape != out.shape:
        raise ShapeError(f"non-broadcastable output operand with shape {out.shape} doesn't match the shape {shape}")


def _bounds(described: list[Any], loop: list[DType]) -> tuple[float, float] | None:
    low = high = 0.0
    for each, dtype in zip(described, loop, strict=True):
        if type(each) is Layout:
            continue
        if each in (float, int) and dtype in (FLOAT32, FLOAT64):
            # Within these bounds the struct module rounds as NumPy does, and does not raise.
            high = 2.0**53 if each is int else 3e38 if dtype == FLOAT32 else math.inf
            low = -high
        elif each is dtype.type and dtype in (FLOAT32, FLOAT64):
            low, high = -math.inf, math.inf
        elif each is int and kind(dtype) in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        else:
            return None
    return low, high
