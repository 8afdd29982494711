"""Recording an elementwise operation: broadcasting, type rules, ``out=``, and the caches that skip them."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from baracuda._array import late
from baracuda._array.containers import delegate, has_mask
from baracuda._array.core import FRESH, IN_PLACE, POWERS, READ_ONLY, SCALAR, UNSEEN, DeviceArray, record, record_write
from baracuda._array.map_rules import Rule
from baracuda._array.methods import defers
from baracuda._array.operands import PYTHON_SCALARS, as_operand, common_engine, overlaps
from baracuda._compiler import by_size
from baracuda._compiler.by_size import remember
from baracuda._compiler.layout import Layout, intern
from baracuda._compiler.site import Input, Site, Source
from baracuda._compiler.template import Template
from baracuda._engine.buffer import Mark
from baracuda._engine.engine import Engine
from baracuda._ops.power import specialize_power
from baracuda._ops.table import OPS, Op
from baracuda.dtypes import BOOL, DType, as_dtype, from_argument, kind, to_argument
from baracuda.errors import ArgumentError, ArgumentTypeError, ReadOnlyError

_MAX_RULES = 4096
_COPY, _POWER = OPS["copy"], OPS["power"]
_EQUALITIES = {OPS["equal"], OPS["not_equal"]}
_COMPARISONS = {OPS[name] for name in ("less", "less_equal", "greater", "greater_equal")} | _EQUALITIES

_lessons = itertools.count(1)
_sites: dict[Any, Site] = {}
_rules: dict[Any, Rule] = {}
_operator_rules: dict[Any, Rule] = {}
_power_rules: dict[Any, Rule] = {}  # as ``POWERS``, by a dtype instead of a layout


class Fixed:
    """A scalar operand that follows from shapes alone. Unlike other scalars, two equal ones are known to be so."""

    __slots__ = ("value",)

    def __init__(self, value: int) -> None:
        self.value = value


def operate(op: Op, operands: Sequence[Any], out: DeviceArray | None = None) -> Any:
    """As ``apply``, for an operator, which must give way to an operand that it does not know."""
    left, right = operands
    if not isinstance(right, _KNOWN):
        if defers(right):
            if op in _EQUALITIES and not left._flags & SCALAR and _equals_no_number(right):
                return full(intern(common_engine((left,)), BOOL, left.shape), op is OPS["not_equal"])
            return NotImplemented
        if out is None and (theirs := delegate(getattr(np, op.name), left, right)) is not NotImplemented:
            return theirs
    elif out is None and has_mask(right):
        return NotImplemented
    if not isinstance(left, _KNOWN) and defers(left, reflected=True):
        return NotImplemented
    return apply(op, operands, out)


def raised(base: DeviceArray, exponent: Any) -> Any:
    """The operator ``**``. NumPy's squares an array, which for booleans gives int8 where ``power`` gives int64."""
    if type(exponent) is int and exponent == 2 and base.dtype == BOOL and not base._flags & SCALAR:
        return apply(OPS["square"], (base,))
    if type(base) is DeviceArray and type(exponent) in (int, float):
        layout = base._layout
        rule = _power_rules.get((layout.dtype, type(exponent), exponent))
        if rule is not None and layout.size:
            site = rule.site(layout.engine, (layout,), None)
            remember(POWERS, (layout, type(exponent), exponent), (site, ()))
            return record(site, (base._buffer,), (0, base._offset), ())
    return operate(_POWER, (base, exponent))


def _equals_no_number(value: Any) -> bool:
    """Whether this is a string, or an object such as None that equals only itself."""
    comparison: Any = type(value).__eq__
    return value is None or isinstance(value, str | bytes) or comparison is object.__eq__


_KNOWN = (DeviceArray, float, int, complex, np.generic, np.ndarray, list, tuple, range)


def apply(
    op: Op,
    operands: Sequence[Any],
    out: DeviceArray | None = None,
    dtype: DType | None = None,
    casting: str = "same_kind",
    engine: Engine | None = None,
) -> DeviceArray:
    """Record ``op`` as NumPy's ufunc would run it, and return the result or ``out``.

    ``engine`` places the result when no operand is an array.
    """
    if (result := apply_again(op, operands, out, dtype, casting, engine)) is not None:
        return result
    for each in (*operands, out):
        if isinstance(each, DeviceArray) and type(each) is not DeviceArray:
            # A selection whose length is not known yet. If it declines, it has become an ordinary array.
            result = each._apply(op, operands, out, dtype, casting)
            if result is not None:
                return result
    if out is not None:
        check_writable(out)
    engine = engine or common_engine((*operands, out))
    operands = [each if type(each) is Fixed else as_operand(each, engine) for each in operands]
    if out is not None:
        operands = [_apart_from(out, each) for each in operands]
    site = _site(op, operands, None if out is None else out._layout, dtype, casting, engine)

    if op is _POWER:
        return _power(site, operands, out, casting, usual=dtype is None and out is None)
    if op in _COMPARISONS and (verdict := _beyond_range(site, operands)) is not None:
        target = blank(site.out) if out is None else out
        assign(target, verdict)
        target._flags |= SCALAR if out is None and not target.shape else 0
        return target
    return _record(site, operands, out)


def apply_again(
    op: Op,
    operands: Sequence[Any],
    out: Any = None,
    dtype: DType | None = None,
    casting: str = "same_kind",
    engine: Engine | None = None,
) -> DeviceArray | None:
    """As ``apply`` if it has met these types before, and so checked them. Otherwise do nothing, and return None."""
    if out is None:
        target, offsets = None, [0]
    elif type(out) is DeviceArray and not out._flags:
        target, offsets, engine = out._buffer, [out._offset], out._layout.engine
    else:
        return None
    described: list[Any] = []
    buffers = []
    for each in operands:
        if type(each) is DeviceArray:
            described.append(each._layout)
            buffers.append(each._buffer)
            offsets.append(each._offset)
            engine = each._layout.engine
        else:
            described.append(type(each))
    key = (op, engine, None if out is None else out._layout, dtype is None, dtype, casting, *described)
    site = _sites.get(key) or _by_known_rule(key, described)
    if site is None or not site.work:
        return None
    if target is not None and (target in buffers or target.shared or target.note is not None):
        for each in operands:
            if type(each) is DeviceArray and each is not out and is_disturbed(each, out):
                return None
    if op is _POWER:
        return _power(site, operands, out, casting, usual=dtype is None and out is None)
    scalars = []
    if len(buffers) < len(operands):
        try:
            for place, each in enumerate(operands):
                if type(each) is not DeviceArray:
                    scalars.append(to_argument(each, site.inputs[place].dtype))
        except OverflowError:
            return None  # which is no error in a comparison
    if target is None:
        return record(site, tuple(buffers), tuple(offsets), tuple(scalars))
    record_write(site, target, tuple(buffers), tuple(offsets), tuple(scalars))
    return out


def copy(array: DeviceArray, layout: Layout | None = None) -> DeviceArray:
    """Return a copy, cast and broadcast to the dense ``layout`` if one is given. A 0-d copy is a scalar."""
    if layout is None:
        return apply(_COPY, (array,))
    site = copy_site(array._layout, layout)
    return record(site, (array._buffer,), (0, array._offset), ()) if site.work else blank(layout)


def in_dtype(array: DeviceArray, dtype: DType) -> DeviceArray:
    """Return the array if it has this dtype, and otherwise a cast of it."""
    return array if array.dtype == dtype else apply(_COPY, (array,), None, dtype, "unsafe")


def parts_of(z: DeviceArray) -> list[DeviceArray]:
    """Return the real and the imaginary part. Unlike views of them, these need no memory when fused."""
    return [apply(OPS["real"], (z,)), apply(OPS["imag"], (z,))]


def from_parts(parts: Iterable[DeviceArray]) -> DeviceArray:
    return apply(OPS["make_complex"], tuple(parts))


def copy_site(source: Layout, layout: Layout) -> Site:
    return _sites.get((source, layout)) or remember(_sites, (source, layout), new_copy_site(source, layout, True))


def new_copy_site(source: Layout | None, target: Layout, fresh: bool) -> Site:
    """Return a site that casts and broadcasts an array, or without a ``source`` a scalar, to the target."""
    if source is None:
        return _copying(fresh, target.dtype).site(target, ())
    if source.shape != target.shape and source.shape:
        source = source.broadcast(target.shape)
    return _copying(fresh, target.dtype, source.dtype).site(target, (source,))


@functools.cache
def _copying(fresh: bool, *dtypes: DType) -> Template:
    return Template(_COPY, (Input(Source.ARRAY if dtypes[1:] else Source.SCALAR, dtypes[0]),), dtypes, fresh=fresh)


def full(layout: Layout, value: Any) -> DeviceArray:
    """Return a new array with the dense ``layout``, filled with a Python or NumPy scalar."""
    site = _sites.get(layout) or remember(_sites, layout, new_copy_site(None, layout, True))
    argument = to_argument(value, layout.dtype)
    array = record(site, (), (0,), (argument,)) if site.work else blank(layout)
    array._flags = 0
    return array


def blank(layout: Layout) -> DeviceArray:
    """Return a new array with the dense ``layout``, whose elements are unspecified."""
    return DeviceArray._over(layout, note=Mark.BLANK)


def assign(target: DeviceArray, value: Any) -> None:
    """Record ``target[...] = value``, for an array or a scalar: any cast is allowed, and leading ones may drop."""
    check_writable(target)
    if not isinstance(value, DeviceArray):
        value = from_argument(to_argument(value, target.dtype), target.dtype)
    elif value._buffer is target._buffer and value._offset == target._offset and value._layout is target._layout:
        return  # the second half of ``x[i:j] += y``
    else:
        layout, extra = value._layout, value.ndim - target.ndim
        if extra > 0 and layout.shape[:extra] == (1,) * extra:
            value = value._view(layout.restride(layout.shape[extra:], layout.strides[extra:]), flags=READ_ONLY)
        value._layout.broadcast(target.shape)
    apply(_COPY, (value,), target, target.dtype, "unsafe")


def check_writable(out: Any) -> None:
    if not isinstance(out, DeviceArray):
        raise ArgumentTypeError(f"the output must be a DeviceArray, not {type(out).__name__}")
    if out._flags & SCALAR:
        raise ArgumentTypeError("a scalar cannot be written to; make it an array with baracuda.array")
    if out._flags & READ_ONLY:
        raise ReadOnlyError("assignment destination is read-only")


def _apart_from(out: DeviceArray, operand: Any) -> Any:
    """Return the operand, or a copy if writing ``out`` could change it midway. The planner drops needless copies."""
    return copy(operand) if type(operand) is DeviceArray and is_disturbed(operand, out) else operand


def is_disturbed(operand: DeviceArray, out: DeviceArray) -> bool:
    """Whether writing ``out`` element by element could change an element of the operand before it is read."""
    if operand._buffer is out._buffer and operand._offset == out._offset and operand._layout.same_elements(out._layout):
        return False
    return overlaps(out, operand)


def _record(site: Site, operands: Sequence[Any], out: DeviceArray | None) -> DeviceArray:
    buffers, offsets, scalars = [], [0 if out is None else out._offset], []
    for operand, (source, dtype, _) in zip(operands, site.inputs, strict=True):
        if source is Source.ARRAY:
            buffers.append(operand._buffer)
            offsets.append(operand._offset)
        elif source is Source.SCALAR:
            scalars.append(to_argument(operand, dtype))
    if out is None:
        return record(site, tuple(buffers), tuple(offsets), tuple(scalars)) if site.work else blank(site.out)
    if site.work:
        record_write(site, out._buffer, tuple(buffers), tuple(offsets), tuple(scalars))
    return out


def _describe(operand: Any) -> Any:
    if type(operand) is DeviceArray:
        return operand._layout
    if type(operand) is Fixed:
        return (operand.value,)
    # A NumPy scalar is described by its class, not its dtype, because ``np.dtype(float) == float``.
    return type(operand)


def _site(
    op: Op, operands: Sequence[Any], out: Layout | None, dtype: DType | None, casting: str, engine: Engine
) -> Site:
    key = (op, engine, out, dtype is None, dtype, casting, *map(_describe, operands))
    site = _sites.get(key)
    if site is not None:
        return site
    described = list(key[6:])
    rule = _rules.get(types := _types(key, described))
    if rule is None:
        rule = Rule(op, described, [_type_of(each) for each in operands], out, dtype, casting)
        if len(_rules) >= _MAX_RULES:
            _rules.clear()
            _operator_rules.clear()
        _rules[types] = rule
    return _follow(rule, key, described)


def _types(key: tuple[Any, ...], described: list[Any]) -> tuple[Any, ...]:
    """Return a site's key without its sizes. The engine of each array is part of it, as they must all agree."""
    op, engine, out, _, dtype, casting = key[:6]
    types = [op, engine, dtype is None, dtype, casting, out and (out.engine, out.dtype)]
    for each in described:
        types.append((each.engine, each.dtype) if type(each) is Layout else tuple if type(each) is tuple else each)
    return tuple(types)


def _by_known_rule(key: tuple[Any, ...], described: list[Any]) -> Site | None:
    rule = _rules.get(_types(key, described))
    return None if rule is None or rule.fixes else _follow(rule, key, described)


def _follow(rule: Rule, key: tuple[Any, ...], described: list[Any]) -> Site:
    op, engine, out = key[:3]
    if rule.bounds and (out is None or out is described[0]):
        # The operators then skip ``apply`` the next time that they meet these types.
        left, right, in_place = described[0], described[1] if len(described) > 1 else None, out is not None
        _operator_rules[op, in_place, _bare(left), _bare(right)] = rule
        known = (IN_PLACE if in_place else FRESH)[op].get(left, UNSEEN)
        if found := known.get(right) or learn(op, left, right, in_place):
            return remember(_sites, key, found[0])
    return remember(_sites, key, rule.site_for(engine, described, out))


def _bare(description: Any) -> Any:
    return description.dtype if type(description) is Layout else description


def learn(op: Op, left: Any, right: Any, in_place: bool = False) -> tuple[Site, Any, Any] | None:
    """Add and return an operator's shortcut, if its types have a rule. An operand is a layout, a class or None."""
    reads: tuple[Layout, ...]
    if type(right) is not Layout:
        if type(left) is not Layout:
            return None
        reads, rule = (left,), _operator_rules.get((op, in_place, left.dtype, right))
    elif type(left) is not Layout:
        reads, rule = (right,), _operator_rules.get((op, in_place, left, right.dtype))
    elif left.engine is right.engine:
        reads, rule = (left, right), _operator_rules.get((op, in_place, left.dtype, right.dtype))
    else:
        return None
    if rule is None:
        return None
    site = rule.site(reads[0].engine, reads, left if in_place else None)
    if not site.work:
        return None
    if not next(_lessons) % (by_size.MAX_CACHED // 4):
        _bound_shortcuts()
    shortcuts = (IN_PLACE if in_place else FRESH)[op]
    low, high = rule.bounds
    found = site, low, high
    if (known := shortcuts.get(left)) is not None:
        return remember(known, right, found)
    remember(shortcuts, left, {right: found})
    return found


def _bound_shortcuts() -> None:
    """Hold them all together to the bound of one cache."""
    tables = [*FRESH.values(), *IN_PLACE.values()]
    if sum(sum(map(len, list(each.values()))) for each in tables) > by_size.MAX_CACHED // 2:
        _sites.clear()
        for each in tables:
            each.clear()


def _type_of(operand: Any) -> Any:
    if type(operand) is Fixed:
        return int
    if type(operand) is bool:
        return BOOL
    return type(operand) if type(operand) in PYTHON_SCALARS else as_dtype(operand.dtype)


def _beyond_range(site: Site, operands: Sequence[Any]) -> bool | None:
    """Return the one result of comparing integers with a Python int that their dtype cannot hold."""
    for operand, (_, dtype, _) in zip(operands, site.inputs, strict=True):
        if type(operand) is int and kind(dtype) in "iu" and not np.iinfo(dtype).min <= operand <= np.iinfo(dtype).max:
            return bool(site.op.twin(*(each if type(each) is int else 0 for each in operands)))
    return None


def _power(site: Site, operands: Sequence[Any], out: DeviceArray | None, casting: str, usual: bool) -> DeviceArray:
    base, exponent = operands
    dtype = site.result
    if type(exponent) is DeviceArray:
        negative = kind(dtype) == "i" and site.work and late.primitives.value_range(exponent)[0] < 0
    else:
        exponent = from_argument(to_argument(exponent, dtype), dtype).item()
        negative = kind(dtype) == "i" and site.work and exponent < 0
        if not negative and (special := specialize_power(dtype, exponent)):
            # Only exponents that are exactly special get a rule, or that table could grow without bound.
            exact = type(operands[1]) in (int, float) and operands[1] == exponent
            if exact and usual and site.work and type(base) is DeviceArray and base.dtype != BOOL:
                unary = _site(special, (base,), None, dtype, casting, site.engine)
                _note_power(base, operands[1], unary, ())
                if (name := (base.dtype, type(operands[1]), operands[1])) not in _power_rules:
                    _power_rules[name] = Rule(special, [base._layout], [base.dtype], None, dtype, casting)
            return apply(special, (base,), out, dtype, casting, site.engine)
        # Zero is left out, since both of its signs would be one key.
        if usual and site.work and type(base) is DeviceArray and type(operands[1]) is float and exponent:
            _note_power(base, operands[1], site, (to_argument(operands[1], dtype),))
    if negative:
        raise ArgumentError("Integers to negative integer powers are not allowed.")
    return _record(site, operands, out)


def _note_power(base: DeviceArray, exponent: float, site: Site, scalars: tuple[Any, ...]) -> None:
    if (key := (base._layout, type(exponent), exponent)) not in POWERS:
        remember(POWERS, key, (site, scalars))
