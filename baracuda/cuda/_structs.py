"""Structs as kernels' arguments, laid out by NumPy dtypes and checked against the compiler's layout."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from baracuda import dtypes
from baracuda.cuda import _arguments
from baracuda.cuda._passing import Value
from baracuda.cuda._signature import Parameter
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError, translated

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_MOST_BYTES = 32764  # of all of a kernel's parameters
_ADVICE = "give the dtype the struct's members in order, and align=True"


class _Reference(NamedTuple):
    path: str
    offset: int
    nbytes: int
    argument: Any


class Struct:
    """A value for a kernel's struct parameter. ``dtype`` is structured, and there is a keyword for each field.

    A pointer is a field of ``numpy.uintp``, and takes all that a pointer parameter does; so is a texture or a surface.
    A nested struct takes a dict or a Struct, and an array a sequence. Fields whose names begin with an underscore are
    padding, and may be left out. The struct keeps its arrays alive, and can be passed any number of times.

    >>> import numpy as np, baracuda as bc
    >>> view = np.dtype([("data", np.uintp), ("count", np.int32)], align=True)
    >>> bc.cuda.Struct(view, data=None, count=0).dtype.itemsize
    16
    """

    def __init__(self, dtype: DTypeLike, /, **fields: Any) -> None:
        with translated():
            self.dtype = np.dtype(dtype)
        if not self.dtype.names or self.dtype.hasobject or not self.dtype.isnative:
            raise DTypeError(f"a Struct needs a structured dtype of plain, little-endian fields, not {self.dtype}")
        if self.dtype.itemsize > _MOST_BYTES:
            raise ArgumentError(f"a kernel's arguments have at most {_MOST_BYTES} bytes, not {self.dtype.itemsize}")
        self._fields = fields
        self._data = bytearray(self.dtype.itemsize)
        self._references: list[_Reference] = []
        self._fill("", 0, self.dtype, fields)

    def replace(self, /, **fields: Any) -> "Struct":
        """Return a copy with some fields changed."""
        return Struct(self.dtype, **self._fields | fields)

    def _fill(self, path: str, offset: int, dtype: dtypes.DType, given: Any) -> None:
        where = f"field {path!r}"
        if dtype.names is not None:
            self._fill_fields(path, offset, dtype, given)
        elif dtype.subdtype is not None:
            base, (length, *rest) = dtype.subdtype
            if not isinstance(given, list | tuple | np.ndarray) or _length(given) != length:
                raise ShapeError(f"{where} is an array, and takes a list, a tuple or a NumPy array of length {length}")
            item = np.dtype((base, tuple(rest)))
            for index, each in enumerate(given):
                self._fill(f"{path}[{index}]", offset + index * item.itemsize, item, each)
        elif _arguments.is_reference(given):
            _arguments.reference_value(given, Parameter(dtype.itemsize), where)
            if dtype.kind not in "iuV":
                raise DTypeError(f"{where} is {dtype}, so it takes a number; make a pointer's field numpy.uintp")
            self._references.append(_Reference(path, offset, dtype.itemsize, given))
        elif dtype in dtypes.FACTS and isinstance(given, int | float | complex | np.generic):
            self._data[offset : offset + dtype.itemsize] = _arguments.convert(given, dtype, where)
        elif dtype not in dtypes.FACTS and isinstance(given, bytes) and len(given) <= dtype.itemsize:
            self._data[offset : offset + len(given)] = given
        else:
            raise ArgumentTypeError(f"{where} is {dtype}, which cannot hold this {type(given).__name__}")

    def _fill_fields(self, path: str, offset: int, dtype: Any, given: Any) -> None:
        if isinstance(given, Struct):
            given = given._fields
        elif isinstance(given, np.void) and given.dtype.names:
            given = {name: given[name] for name in given.dtype.names}
        if not isinstance(given, Mapping):
            raise ArgumentTypeError(f"field {path!r} is a struct, and takes a dict or a Struct, not {given!r}")
        prefix = f"{path}." if path else ""
        missing = [prefix + name for name in dtype.names if name not in given and not name.startswith("_")]
        if unknown := [f"{prefix}{name}" for name in given if name not in dtype.names]:
            raise ArgumentTypeError(f"the dtype has no field {unknown[0]!r}; it has {', '.join(dtype.names)}")
        if missing:
            raise ArgumentTypeError(f"no value was given for {', '.join(map(repr, missing))}")
        for name, value in given.items():
            self._fill(prefix + name, offset + dtype.fields[name][1], dtype[name], value)

    def _parts(self, members: Mapping[str, Parameter], where: str) -> list[tuple[int, Value]]:
        """Check the fields that refer to the device, and return them with their offsets, after the plain bytes."""
        parts = [(0, Value(bytes(self._data)))]
        for path, offset, nbytes, argument in self._references:
            member = members.get(re.sub(r"\[\d+\]", "[0]", path), Parameter(nbytes))
            parts.append((offset, _arguments.reference_value(argument, member, f"field {path!r} of {where}")))
        return parts

    def __repr__(self) -> str:
        return f"<Struct of {', '.join(self.dtype.names or ())}: {self.dtype.itemsize} bytes>"


def _length(sequence: Any) -> int | None:
    return None if isinstance(sequence, np.ndarray) and not sequence.ndim else len(sequence)


def fields_of(dtype: Any, path: str = "", offset: int = 0) -> Iterator[tuple[str, int, dtypes.DType]]:
    """Yield the path, offset and dtype of each field that C++ could name, and of each array's first element."""
    if path:
        yield path, offset, dtype
    if dtype.subdtype is not None:
        yield from fields_of(dtype.base, path + "[0]" * dtype.ndim, offset)
    for name in dtype.names or ():
        if _IDENTIFIER.fullmatch(name):
            yield from fields_of(dtype[name], f"{path}.{name}" if path else name, offset + dtype.fields[name][1])


def check_size(dtype: dtypes.DType, parameter: Parameter, where: str) -> None:
    if parameter.pointer or parameter.dtype is not None:
        raise ArgumentTypeError(f"{where} is {_arguments.describe(parameter)}, but got a struct")
    if parameter.nbytes not in (None, dtype.itemsize):
        raise DTypeError(f"{where} takes {parameter.nbytes} bytes, but the dtype has {dtype.itemsize}; {_ADVICE}")


def check_layout(dtype: dtypes.DType, members: Mapping[str, Parameter], where: str, all_named: bool) -> None:
    """Compare a dtype with the members of the same names. With ``all_named``, each field must be a member."""
    for path, offset, field in fields_of(dtype):
        member = members.get(path)
        if member is None:
            if all_named and "[" not in path and not any(name.startswith("_") for name in path.split(".")):
                raise DTypeError(f"{where} has no public member {path!r}; name the fields as the struct does")
        elif (member.offset, member.nbytes) != (offset, field.itemsize):
            raise DTypeError(
                f"member {path!r} of {where} has {member.nbytes} bytes at offset {member.offset}, but the dtype's "
                f"field has {field.itemsize} at {offset}; {_ADVICE}"
            )
        elif field in dtypes.FACTS and not member.shape and not _may_hold(member, field):
            raise DTypeError(f"member {path!r} of {where} is {_arguments.describe(member)}, but its field is {field}")


def _may_hold(member: Parameter, field: dtypes.DType) -> bool:
    if member.pointer or (member.dtype is not None and dtypes.kind(member.dtype) in "biu"):
        return dtypes.kind(field) in "biu"
    return member.dtype is None or member.dtype == field
