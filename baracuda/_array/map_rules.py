"""What an elementwise operation does with operands of some types, and from that, its site for any sizes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.core import FRESH
from baracuda._compiler.generic import terms_of
from baracuda._compiler.layout import Layout, Shape, broadcast_shapes, dense_like
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._engine.engine import Engine
from baracuda._ops.table import Op
from baracuda._ops.typing_rules import Operand, resolve
from baracuda.dtypes import FLOAT32, FLOAT64, DType, kind, to_argument
from baracuda.errors import DTypeError, ShapeError

_MAP = Kind.MAP


class Rule:
    """An operand is described by its layout, by a scalar's class, or by a tuple that holds a fixed scalar."""

    __slots__ = ("_inputs", "_op", "_result", "_terms", "bounds", "fixes")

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
        self._op = op
        self._inputs = tuple(Input(*pair) for pair in zip(sources, loop, strict=True))
        self._result = result
        self._terms: Any = None
        self.fixes = Source.FIXED in sources
        # The scalars that an operator may record unconverted, or None if operators do not use this rule.
        plain = dtype is None and casting == "same_kind" and op in FRESH and op.name != "power" and len(loop) <= 2
        self.bounds: Any = _bounds(described, loop) if plain else None

    def site(self, engine: Engine, described: Sequence[Any], out: Layout | None) -> Site:
        layouts: tuple[Layout, ...] = ()
        shape = () if out is None else out.shape
        for each in described:
            if type(each) is Layout:
                layouts += (each,)
                if each.shape and each.shape != shape:
                    shape = _joint_shape(described, out) if shape or out else each.shape
        for each in layouts:
            if each.shape != shape:
                layouts = tuple([layout.broadcast(shape) for layout in layouts])
                break
        inputs = self._inputs
        if self.fixes:
            inputs = tuple(
                Input(source, dtype, to_argument(each[0], dtype) if source is Source.FIXED else None)
                for each, (source, dtype, _) in zip(described, inputs, strict=True)
            )
        target = out or dense_like(engine, self._result, shape, layouts)
        site = Site(_MAP, self._op, target, inputs, layouts, fresh=out is None, result=self._result)
        site.terms = self._terms = self._terms or terms_of(site)
        return site


_SOURCES: dict[type, Source] = {Layout: Source.ARRAY, tuple: Source.FIXED}


def _joint_shape(described: Sequence[Any], out: Layout | None) -> Shape:
    shape = broadcast_shapes([each.shape for each in (*described, out) if type(each) is Layout])
    if out is not None and shape != out.shape:
        raise ShapeError(f"non-broadcastable output operand with shape {out.shape} doesn't match the shape {shape}")
    return shape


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
