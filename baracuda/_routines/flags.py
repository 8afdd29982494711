"""``ndarray.flags``."""

from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._engine.buffer import Mark
from baracuda.dtypes import BOOL
from baracuda.errors import ArgumentError

_FLAG_NAMES = {
    "C_CONTIGUOUS": "C",
    "F_CONTIGUOUS": "F",
    "OWNDATA": "O",
    "WRITEABLE": "W",
    "ALIGNED": "A",
    "WRITEBACKIFCOPY": "X",
}
_OTHER_FLAG_NAMES = {"BEHAVED": "B", "CARRAY": "CA", "FARRAY": "FA", "CONTIGUOUS": "C", "FORTRAN": "F"}


class Flags:
    """What ``ndarray.flags`` tells, by attribute or by key. Only ``writeable`` can be set."""

    __slots__ = ("_array",)

    def __init__(self, array: DeviceArray) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return self._array._layout.c_contiguous

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return self._array._layout.f_contiguous

    fortran = f_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def aligned(self) -> bool:
        return True

    @property
    def writebackifcopy(self) -> bool:
        return False

    @property
    def behaved(self) -> bool:
        return self.writeable

    @property
    def carray(self) -> bool:
        return self.writeable and self.c_contiguous

    @property
    def farray(self) -> bool:
        return self.writeable and self.fnc

    @property
    def writeable(self) -> bool:
        return not self._array._flags & (READ_ONLY | SCALAR)

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array = self._array
        if not value:
            array._flags |= READ_ONLY
        elif not self.writeable:
            if (reason := _why_read_only(array)) is not None:
                raise ArgumentError(f"cannot set WRITEABLE flag to True of this array: {reason}. Copy it instead")
            array._flags &= ~READ_ONLY

    def __getitem__(self, key: str) -> bool:
        return getattr(self, _attribute(key))

    def __setitem__(self, key: str, value: bool) -> None:
        if _attribute(key) != "writeable":
            raise UnknownFlagError(f"flag {key!r} cannot be set; only 'WRITEABLE' can")
        self.writeable = value

    def __eq__(self, other: object) -> bool:
        return all(self[name] == other[name] for name in _FLAG_NAMES) if isinstance(other, Flags) else NotImplemented

    def __repr__(self) -> str:
        return "".join(f"  {name} : {self[name]}\n" for name in _FLAG_NAMES)


class UnknownFlagError(ArgumentError, KeyError):
    """A key of ``flags`` names no flag."""


def _attribute(key: str) -> str:
    for name, letter in (_FLAG_NAMES | _OTHER_FLAG_NAMES).items():
        if key in (name, letter):
            return name.lower()
    if key in ("FNC", "FORC"):
        return key.lower()
    raise UnknownFlagError(f"unknown flag {key!r}; the flags are {', '.join(_FLAG_NAMES)}")


def _why_read_only(array: DeviceArray) -> str | None:
    buffer, base = array._buffer, array._base
    if array._flags & SCALAR or (base is not None and base._flags & (READ_ONLY | SCALAR)):
        return "it is a scalar, or its base is read-only"
    if array._layout.distinct < array.size:
        return "it is broadcast, so its elements share memory"
    if buffer.layout.dtype == BOOL and array.dtype != BOOL:
        return "it views booleans, which must stay 0 or 1"
    if base is None and (buffer.shared or buffer.note is Mark.BORROWED):
        return "its memory is shared with another library"
    return None
