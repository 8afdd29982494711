"""Several results in the one array that a procedure fills."""

import itertools
from collections.abc import Iterable, Sequence

from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda._driver.memory import ALIGNMENT
from baracuda._engine.engine import Engine
from baracuda.dtypes import DType


def sections(sizes: Iterable[int]) -> list[int]:
    """Return where each of these numbers of bytes starts when all are aligned as allocations are, and then the end."""
    return list(itertools.accumulate((size + -size % ALIGNMENT for size in sizes), initial=0))


def offsets_of(parts: Sequence[Layout]) -> list[int]:
    return sections(part.nbytes for part in parts)


def column_major(engine: Engine, dtype: DType, shape: Shape) -> Layout:
    """Return the layout of matrices that follow one another, each stored by columns."""
    *batch, rows, columns = range(len(shape))
    return intern(engine, dtype, shape, dense_strides(shape, (*batch, columns, rows)))
