"""One column of a table, between Arrow's form and ours. No value changes unless the caller has asked for that."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import as_choice
from baracuda._routines.conversion import asarray
from baracuda._routines.searching import where
from baracuda.errors import ArgumentError, DTypeError, NoProtocolError, ShapeError
from baracuda.io._arrow import arrow, arrow_errors, compute

EXACT_IN_FLOAT64 = 1 << 53


@dataclass(frozen=True, eq=False)
class Nullable:
    """A column of numbers with nulls. Where ``valid`` is false, a reader puts NaN or zero in ``values``.

    It is not an array, so that no sum takes those for data.
    """

    values: DeviceArray
    valid: DeviceArray
    name: Hashable = None

    def filled(self, value: Any) -> DeviceArray:
        """Return the values, with this one for each null."""
        return where(self.valid, self.values, value)

    def dropna(self) -> DeviceArray:
        """Return the values that are not null."""
        return self.values[self.valid]

    def __len__(self) -> int:
        return len(self.values)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NoProtocolError(
            f"column {self.name!r} has nulls, so it is not an array. Use its filled(value), dropna(), or values and "
            "valid; or read it with nulls='nan'"
        )

    __array__ = __add__ = __sub__ = __mul__ = __truediv__ = __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse  # Python's own == would give a plain False
    __hash__ = object.__hash__

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_") or not hasattr(DeviceArray, attribute):
            raise AttributeError(f"a Nullable has no attribute {attribute!r}")
        self._refuse()


@dataclass(frozen=True, eq=False)
class Categorical:
    """A column of labels: ``codes`` on the device are places in ``categories``, a pyarrow array. A null is -1."""

    codes: DeviceArray
    categories: Any
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NoProtocolError(
            "a Categorical is not an array. Use its codes, as in `column.codes == "
            "column.categories.to_pylist().index(label)`"
        )

    __array__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


class Policy(NamedTuple):
    """A reader's arguments that say what becomes of each column."""

    nulls: str
    text: str
    device: Any

    @classmethod
    def checked(cls, nulls: Any, text: Any, device: Any) -> "Policy":
        as_choice(nulls, "nulls", ("keep", "nan", "error"))
        as_choice(text, "text", ("keep", "codes", "error"))
        return cls(nulls, text, get_engine(device).name)


def is_number(kind: Any) -> bool:
    types = arrow().types
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def from_arrow_column(name: Hashable, column: Any, policy: Policy) -> Any:
    pa = arrow()
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    if column.null_count and policy.nulls == "error":
        first = compute().index(column.is_null(), True).as_py()
        raise ArgumentError(
            f"column {name!r} has {column.null_count:,} nulls, the first in row {first:,}. Pass nulls='keep' or "
            "'nan', or leave the column out with columns="
        )
    if is_number(column.type):
        return _numbers(name, column, policy)
    if (stacked := _stacked(column)) is not None:
        return asarray(stacked, device=policy.device)
    if policy.text == "error":
        raise DTypeError(
            f"column {name!r} holds {column.type}, which an array cannot. Pass text='keep' or 'codes', or leave the "
            "column out with columns="
        )
    return _coded(name, column, policy) if policy.text == "codes" and _has_labels(column.type) else column


def _numbers(name: Hashable, column: Any, policy: Policy) -> DeviceArray | Nullable:
    if not column.null_count:
        return asarray(column.to_numpy(), device=policy.device)
    pa, dtype = arrow(), np.dtype(column.type.to_pandas_dtype())
    valid = column.is_valid().to_numpy()
    host = np.full(len(column), np.nan if dtype.kind == "f" else 0, dtype)
    host[valid] = column.drop_null().to_numpy()
    if policy.nulls == "keep":
        return Nullable(asarray(host, device=policy.device), asarray(valid, device=policy.device), name)
    if pa.types.is_integer(column.type) and max(int(host.max()), -int(host.min())) > EXACT_IN_FLOAT64:
        raise ArgumentError(f"column {name!r} has nulls, and integers that a float64 would round. Pass nulls='keep'")
    return asarray(host if dtype.kind == "f" else np.where(valid, host, np.nan), device=policy.device)


def _stacked(column: Any) -> np.ndarray | None:
    """Return a column of equal vectors or tensors as one array, unless it has nulls."""
    pa, kind, shape = arrow(), column.type, [len(column)]
    if isinstance(kind, pa.FixedShapeTensorType):
        if (
            column.null_count
            or not is_number(kind.value_type)
            or (kind.permutation or []) != sorted(kind.permutation or [])
        ):
            return None
        flat = _stacked(pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type))
        return None if flat is None else flat.reshape(len(column), *kind.shape)
    while pa.types.is_fixed_size_list(column.type) and not column.null_count:
        shape.append(column.type.list_size)
        column = compute().list_flatten(column)
    return column.to_numpy().reshape(shape) if is_number(column.type) and not column.null_count else None


def _has_labels(kind: Any) -> bool:
    pa = arrow()
    return bool(pa.types.is_dictionary(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()))


def _coded(name: Hashable, column: Any, policy: Policy) -> Categorical:
    pa = arrow()
    with arrow_errors(DTypeError, f"column {name!r} cannot be given codes"):
        if not pa.types.is_dictionary(column.type):
            column = column.cast(pa.large_string()).dictionary_encode()
        whole = column.unify_dictionaries().combine_chunks()
        codes = whole.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    return Categorical(asarray(codes, device=policy.device), whole.dictionary, column.type.ordered)


def to_arrow_column(name: Hashable, column: Any) -> Any:
    pa = arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    with arrow_errors(DTypeError, f"column {name!r} does not fit Arrow"):
        if isinstance(column, Categorical):
            codes = _on_host(name, column.codes)
            indices = pa.array(codes, mask=codes == -1)
            return pa.DictionaryArray.from_arrays(indices, pa.array(column.categories), ordered=column.ordered)
        if isinstance(column, Nullable):
            values, valid = host_parts(name, column)
            return pa.array(values, mask=~valid)
        if not isinstance(column, DeviceArray | np.ndarray) and not hasattr(column, "__cuda_array_interface__"):
            if isinstance(column, str | bytes | dict | set) or not hasattr(column, "__len__"):
                raise ShapeError(f"column {name!r} is a {type(column).__name__}, and must be a sequence of values")
            try:
                return pa.array(column)
            except (OverflowError, TypeError) as error:
                raise DTypeError(f"column {name!r} does not fit Arrow: {error}") from error
        host = _on_host(name, column)
        if host.ndim == 1:
            return pa.array(host)
        if 0 in host.shape[1:]:
            raise ShapeError(f"column {name!r} has shape {host.shape}, and Arrow cannot store empty rows")
        rows = pa.FixedSizeListArray.from_arrays(pa.array(host.reshape(-1)), math.prod(host.shape[1:]))
        if host.ndim == 2:
            return rows
        return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(rows.type.value_type, host.shape[1:]), rows)


def host_parts(name: Hashable, column: Nullable) -> tuple[np.ndarray, np.ndarray]:
    values, valid = _on_host(name, column.values), _on_host(name, column.valid)
    if values.ndim != 1 or valid.shape != values.shape or valid.dtype != bool:
        raise ShapeError(
            f"column {name!r} needs a vector of values and as many booleans, but has {values.shape} and "
            f"{valid.shape} of {valid.dtype}"
        )
    return values, valid


def _on_host(name: Hashable, column: Any) -> np.ndarray:
    host = column if isinstance(column, np.ndarray) else asarray(column).get()
    if not host.ndim:
        raise ShapeError(f"column {name!r} is a single number, and must have one for each row")
    if host.dtype.kind == "c" or host.dtype.type.__module__ != "numpy":
        advice = "store its real and imaginary parts" if host.dtype.kind == "c" else "convert it with astype('float32')"
        raise DTypeError(f"column {name!r} has dtype {host.dtype}, which Arrow lacks; {advice}")
    return host if host.dtype.isnative else host.astype(host.dtype.newbyteorder("="))
