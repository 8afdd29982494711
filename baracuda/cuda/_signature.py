"""What a kernel's parameters and a module's variables are: sizes from the driver, and types from the compiler."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from baracuda import config, dtypes
from baracuda.cuda._compile import Program
from baracuda.errors import CompileError

# Types as the Itanium C++ ABI mangles them. NumPy happens to give "l" the platform's width too.
_DTYPES: dict[str, dtypes.DType] = {
    **{code: np.dtype(letter) for code, letter in zip("bcahstijlmxyfd", "?bbBhHiIlLqQfd", strict=True)},
    "6__half": dtypes.FLOAT16,
    "13__nv_bfloat16": dtypes.BFLOAT16,
}
_FACT = re.compile(r"_Z7bc_factILi(\d+)ELy(\d+)ELy(\d+)E(\w+)Li(\d+)EE\b")
_NAME = re.compile(r"[^\n\r\\#;{}\"]+")  # it must stay one expression in the probe


class Parameter(NamedTuple):
    """One parameter of a kernel, member of a struct, or variable. None means unknown."""

    nbytes: int | None = None
    pointer: bool | None = None
    dtype: dtypes.DType | None = None  # of the value, or of what it points at; None for void and for structs
    writes: bool = False  # it points at something that is not const
    shape: tuple[int, ...] = ()  # if it is an array of those
    offset: int = 0  # of a member
    alignment: int = 1  # of what it points at, if that has no dtype


class Declarations(NamedTuple):
    """Asks the compiler about a program, by compiling it again with a probe at its end. None means no answer."""

    program: Program
    arch: str

    def kernel(self, name: str) -> tuple[str, list[Parameter]] | None:
        """Return the symbol and the parameters of the kernel that C++ calls ``name``."""
        if (answer := self._ask(name, f"bc_visit(static_cast<decltype(+({name}))>(nullptr));", lower=name)) is None:
            return None
        symbol, facts = answer
        return symbol, [facts[from_end] for from_end in sorted(facts, reverse=True)]

    def variable(self, name: str) -> tuple[str, Parameter] | None:
        """Return the symbol and the type of a variable."""
        name = name.removeprefix("&")
        answer = self._ask(name, f"bc_fact<0, 0, sizeof({name}), decltype({name})> = 1;", lower=f"&{name}")
        return (answer[0], answer[1][0]) if answer and answer[1] else None

    def members(self, kernel: str, index: int, paths: Sequence[str]) -> dict[str, Parameter] | None:
        """Return those of the members ``paths``, such as "a.b[0]", that a kernel's parameter has."""
        struct = f"bc_parameter<{index}, decltype(+({kernel}))>::bc_type"
        definitions = "".join(f"BC_MEMBER({number}, {path})\n" for number, path in enumerate(paths))
        answer = self._ask(kernel, "".join(f"bc_member_{n}<{struct}>(0);" for n in range(len(paths))), definitions)
        return None if answer is None else {paths[number]: fact for number, fact in answer[1].items()}

    def _ask(
        self, name: str, statements: str, definitions: str = "", lower: str = ""
    ) -> tuple[str, dict[int, Parameter]] | None:
        program = self.program
        if not _NAME.fullmatch(name) or program.files_now() != program.fingerprint:  # a header has changed since
            return None
        probe = (config.kernels_dir() / "signature.cuh").read_text(encoding="utf-8")
        program = program._replace(
            source=f'{program.source}\n\n{probe}{definitions}extern "C" __global__ void bc_probe() {{{statements}}}',
            options=tuple(option for option in program.options if option not in ("-dlto", "--dlink-time-opt")),
            names=(lower,) if lower else (),
        )
        try:
            ptx = program.compile(self.arch.replace("sm_", "compute_"))
        except CompileError:
            return None
        if ptx.kind != "ptx":
            return None
        facts = {
            int(number): _demangle(mangled, int(alignment))._replace(nbytes=int(nbytes), offset=int(offset))
            for number, offset, nbytes, mangled, alignment in _FACT.findall(ptx.decode(errors="replace"))
        }
        return ptx.names.get(lower, ""), facts


def _demangle(mangled: str, alignment: int) -> Parameter:
    prefix = re.match(r"(?:[RrVK]|A\d+_)*", mangled)
    assert prefix is not None
    shape, element = tuple(map(int, re.findall(r"\d+", prefix[0]))), mangled[prefix.end() :]
    if pointer := re.fullmatch(r"P([rVK]*)(\w+)", element):
        dtype = _DTYPES.get(pointer[2])
        return Parameter(None, True, dtype, "K" not in pointer[1], shape, alignment=alignment if dtype is None else 1)
    return Parameter(None, False, _DTYPES.get(element), False, shape)


def combine(declared: list[Parameter] | None, sizes: list[int] | None) -> list[Parameter] | None:
    """Merge what the compiler and the driver know. The driver is believed if they disagree."""
    if sizes is None:
        return declared
    if declared is None or [parameter.nbytes for parameter in declared] != sizes:
        return [Parameter(size) for size in sizes]
    return declared
