"""Printing IR as C++, for CUDA or for the CPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from baracuda._compiler import ir
from baracuda.dtypes import FACTS, DType

_CUDA_NAMES = {"thread": "threadIdx", "block": "blockIdx", "block_size": "blockDim", "grid_size": "gridDim"}
_BUILTINS = {"thread": "Index(threadIdx.x)", "block": "Index(blockIdx.x)", "begin": "begin", "end": "end"}
_BUILTINS |= {f"{ours}.{axis}": f"i32({theirs}.{axis})" for ours, theirs in _CUDA_NAMES.items() for axis in "xyz"}
_BUILTINS["dynamic_shared"] = "lang::dynamic_shared()"
_HINTS = {
    "rolled": "#pragma unroll 1",
    "unrolled": "BC_UNROLL",
    "independent": "BC_INDEPENDENT",
    "compact": "BC_COMPACT",
}


def argument_layout(function: ir.Function) -> list[tuple[int, str]]:
    """Return the padding before each parameter in the struct of arguments, and its code in the struct module."""
    layout = []
    offset = 0
    for parameter in function.parameters:
        if isinstance(parameter.type, ir.Pointer):
            size, code = 8, "Q"
        elif parameter.type is ir.TENSOR_MAP:
            size, code = 128, "128s"
        else:
            dtype: DType = function.index_dtype if parameter.type is ir.INDEX else parameter.type
            size, code = dtype.itemsize, FACTS[dtype].code
        layout.append((-offset % size, code))
        offset += -offset % size + size
    return layout


def render(function: ir.Function) -> str:
    """A function with ``threads`` is a CUDA kernel. Any other runs a range of items on the CPU."""
    lines = [*map(render_routine, function.routines), *_arguments(function)]
    if function.threads:
        bounds = f"{function.threads}, {function.resident}" if function.resident else function.threads
        lines.append(f'extern "C" __global__ void __launch_bounds__({bounds}) run(const Arguments p) {{')
    else:
        lines.append('extern "C" __attribute__((visibility("default")))')
        lines.append("void run(const Arguments* arguments, Index begin, Index end) {")
        lines.append("    Arguments p;\n    __builtin_memcpy(&p, arguments, sizeof p);")
    return _whole(lines, function.body, function.headers if function.threads else [*function.headers, "cpu_loops.h"])


def render_kernel(function: ir.Function, platform: str) -> str:
    """Print a Python kernel. ``platform`` is the header that defines ``BC_KERNEL`` and ``lang::``."""
    bounds = f"{function.threads}, {function.resident}" if function.resident else function.threads
    opening = f"BC_KERNEL({f'__launch_bounds__({bounds})' if bounds else ''}) {{"
    return _whole([*_arguments(function), opening], function.body, [platform, *function.headers])


def render_routine(routine: ir.Routine) -> str:
    """Print a definition. It must follow the routine's headers."""
    declared = [f"{_type(each.type)} {each.name}" for each in routine.parameters]
    storage = "BC_INLINE" if routine.inline else "BC_ROUTINE"
    opening = f"{storage} {_type(routine.result)} {routine.name}({', '.join(declared)}) {{"
    names = ", ".join(each.name for each in routine.parameters)
    gathered = f"    const struct {{ {'; '.join(declared)}; }} p = {{{names}}};"
    return "\n".join(["namespace bc::op {", opening, gathered, *_block(routine.body, "    "), "}", "}", ""])


def _arguments(function: ir.Function) -> list[str]:
    lines = ["using namespace bc;", f"using Index = {_type(function.index_dtype)};", "", "struct Arguments {"]
    for parameter, (padding, _) in zip(function.parameters, argument_layout(function), strict=True):
        if padding:
            lines.append(f"    char before_{parameter.name}[{padding}];")
        lines.append(f"    {_type(parameter.type)} {parameter.name};")
    return [*lines, "};", ""]


def _whole(opening: list[str], body: list[ir.Statement], headers: list[str]) -> str:
    text = "\n".join([*opening, *_block(body, "    "), "}", ""])
    headers = [*headers, "float8.h"] if "float8_" in text else headers
    return "".join(f'#include "{header}"\n' for header in headers) + text


def _constant(value: Any) -> str:
    _, kind, name, _ = FACTS[value.dtype]
    if kind == "b":
        return "true" if value else "false"
    if kind == "c":
        return f"{name}{{{_constant(value.real)}, {_constant(value.imag)}}}"
    if kind in "iu":
        if -(1 << 31) < int(value) < 1 << 31:
            return str(value) if name == "i32" and value >= 0 else f"{name}({value})"
        return f"{name}({int(value) % (1 << 64):#x}ull)"
    bits = int.from_bytes(value.tobytes(), "little")
    if value.itemsize < 4:
        return f"{name}{{{bits:#x}}}"
    if not np.isfinite(value):
        return f"from_bits<{name}>({bits:#x}ull)"
    digits = repr(float(value)) + "f" * (name == "f32")
    return f"({digits})" if np.signbit(value) else digits


def _reducer(reducer: ir.Reducer) -> str:
    return f"{reducer.reduction.struct}<{_type(reducer.dtype)}, Index>"


def _type(kind: Any) -> str:
    if isinstance(kind, np.dtype):
        return "lang::TensorMap" if kind is ir.TENSOR_MAP else FACTS[kind].c_name
    if isinstance(kind, ir.Reducer):
        return f"{_reducer(kind)}::State"
    if isinstance(kind, ir.Pack):
        return f"Pack<{_type(kind.dtype)}, {kind.width}>"
    if isinstance(kind, ir.Pointer):
        return f"{_type(kind.element)}*"
    return "Index"


def _generic(argument: Any) -> str:
    if isinstance(argument, int):
        return str(argument)
    return _reducer(argument) if isinstance(argument, ir.Reducer) else _type(argument)


def _text(value: ir.Expression, bare: bool = False) -> str:
    """``bare`` leaves off the outermost parentheses."""
    match value:
        case ir.Local():
            return value.name
        case ir.Parameter():
            return f"p.{value.name}"
        case ir.Literal():
            if value.type is ir.INDEX:
                return str(value.value)
            return f"cast<{_type(value.type)}>({value.value})"
        case ir.Constant():
            return _constant(value.value)
        case ir.Builtin():
            return _BUILTINS[value.name]
        case ir.Element():
            return f"{_text(value.array)}[{_text(value.offset, True)}]"
        case ir.Reinterpret():
            return f"reinterpret_cast<{_type(value.type)}>({_text(value.memory)} + {_text(value.offset)})"
        case ir.Assembly():
            return _assembly(value)
        case ir.Call():
            owner = "bc" if value.owner is None else _reducer(value.owner)
            generics = f"<{', '.join(map(_generic, value.generics))}>" if value.generics else ""
            return f"{owner}::{value.function}{generics}({', '.join(_text(each, True) for each in value.arguments)})"
        case ir.Binary():
            text = f"{_text(value.left)} {value.symbol} {_text(value.right)}"
        case ir.Select():
            text = f"{_text(value.condition)} ? {_text(value.chosen)} : {_text(value.otherwise)}"
    return text if bare else f"({text})"


def quoted(text: str) -> str:
    """Return a string literal for ASCII text, in which no character can mean anything to the compiler."""
    escapes = {"\n": "\\n", "\\": "\\\\", '"': '\\"', "?": "\\?"}
    return '"' + "".join(escapes.get(c) or (c if c.isprintable() else f"\\{ord(c):03o}") for c in text) + '"'


def _assembly(code: ir.Assembly) -> str:
    operands = [f'"{kind}"({_text(each, True)})' for kind, each in zip(code.constraints, code.arguments, strict=True)]
    count = sum(kind[0] in "=+" for kind in code.constraints)
    outputs, inputs = ", ".join(operands[:count]), ", ".join(operands[count:])
    return f'asm volatile({quoted(code.text)} : {outputs} : {inputs} : "memory")'


def _declaration(statement: ir.Declare) -> str:
    local = statement.local
    if statement.length:
        storage = "__shared__" if statement.shared else "alignas(64)"
        if statement.alignment:
            storage = f"{'__shared__ ' * statement.shared}__align__({statement.alignment})"
        return f"{storage} {_type(local.type.element)} {local.name}[{statement.length}];"
    if statement.value is None:
        return f"{_type(local.type)} {local.name};"
    constant = "" if statement.mutable or isinstance(local.type, ir.Pointer) else "const "
    return f"{constant}{_type(local.type)} {local.name} = {_text(statement.value, True)};"


def _block(statements: list[ir.Statement], indent: str) -> Iterator[str]:
    deeper = indent + "    "
    for statement in statements:
        match statement:
            case ir.Declare():
                yield indent + _declaration(statement)
            case ir.Assign():
                yield f"{indent}{_text(statement.target)} = {_text(statement.value, True)};"
            case ir.Atomic():
                operands = f"&{_text(statement.target)}, {_text(statement.value, True)}"
                yield f"{indent}bc::atomic_{statement.reduction.name}({operands});"
            case ir.Evaluate():
                yield f"{indent}{_text(statement.call)};"
            case ir.Loop():
                if statement.hint:
                    yield indent + _HINTS[statement.hint]
                name = statement.counter.name
                start, stop, step = _text(statement.start, True), _text(statement.stop), _text(statement.step, True)
                kind = _type(statement.counter.type)
                yield f"{indent}for ({kind} {name} = {start}; {name} < {stop}; {name} += {step}) {{"
                yield from _block(statement.body, deeper)
                yield indent + "}"
            case ir.Branch():
                yield f"{indent}if ({_text(statement.condition, True)}) {{"
                yield from _block(statement.body, deeper)
                if statement.otherwise:
                    yield indent + "} else {"
                    yield from _block(statement.otherwise, deeper)
                yield indent + "}"
            case ir.Barrier():
                yield indent + "__syncthreads();"
            case ir.Return():
                yield indent + ("return;" if statement.value is None else f"return {_text(statement.value, True)};")
            case ir.Repeat():
                yield indent + "while (true) {"
                yield from _block(statement.body, deeper)
                yield indent + "}"
            case ir.Break():
                yield indent + "break;"
            case ir.Continue():
                yield indent + "continue;"
            case ir.Fail():
                details = ", ".join(_text(each, True) for each in (statement.site, statement.first, statement.second))
                yield f"{indent}return lang::fail(p.log, {details}, blockIdx, threadIdx);"
            case ir.Print():
                details = ", ".join(_text(each, True) for each in (statement.site, *statement.values))
                yield f"{indent}lang::print(p.log, {details});"
