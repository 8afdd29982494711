"""Generated source with the format of its arguments, cached by all that the source depends on."""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from baracuda._compiler import ir
from baracuda._compiler.emitter import Emitter, Static
from baracuda._compiler.kernel import Kernel, Structure
from baracuda._compiler.render import argument_layout, render


class Generated(NamedTuple):
    source: str
    dynamic: struct.Struct  # the addresses and scalars, which change at each launch
    static: struct.Struct  # the rest, which follows them
    statics: tuple[Static, ...]

    def whole(self) -> struct.Struct:
        return struct.Struct(self.dynamic.format + self.static.format[1:])

    def arguments(self, kernel: Kernel, geometry: dict[str, int]) -> ctypes.Array[Any]:
        """Return a struct of arguments, with all but the dynamic part filled in."""
        table: dict[str, Any] = {f"n{slot}": size for slot, size in enumerate(kernel.sizes)}
        table |= {f"f{slot}": value for slot, value in enumerate(kernel.fixed)}
        table |= geometry
        # The struct's own size is rounded up to its alignment.
        arguments = (ctypes.c_uint64 * ((self.dynamic.size + self.static.size + 15) // 16 * 2))()
        values = (table[key] if convert is None else convert(table[key]) for key, convert in self.statics)
        self.static.pack_into(arguments, self.dynamic.size, *values)
        return arguments


Writer = Callable[[Structure, Any], tuple[Emitter, ir.Function]]


@functools.lru_cache(maxsize=2048)
def generate(writer: Writer, structure: Structure, choice: Any) -> Generated:
    """``choice`` holds a schedule's decisions; ``writer`` turns them into IR."""
    emitter, function = writer(structure, choice)
    codes = ["x" * padding + code for padding, code in argument_layout(function)]
    split = len(codes) - len(emitter.statics)
    return Generated(
        render(function),
        struct.Struct("=" + "".join(codes[:split])),
        struct.Struct("=" + "".join(codes[split:])),
        tuple(source for _, source in emitter.statics.values()),
    )
