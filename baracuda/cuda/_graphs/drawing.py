"""A graph in Graphviz's DOT language."""

from collections.abc import Iterator

from baracuda._driver.graph import Template
from baracuda.cuda._graphs.contents import Contents

_BODIES = {"if": ("then", "otherwise"), "while": ("body",)}
# Graphviz reads escapes and HTML entities even in a quoted string.
_ESCAPES = {ord("\\"): "\\\\", ord('"'): '\\"', ord("&"): "&amp;", ord("\n"): "\\n"}


def quoted(text: str) -> str:
    """Return a DOT string that is drawn as this text, with a space for each character that cannot be."""
    return '"' + "".join(each if each.isprintable() or each == "\n" else " " for each in text).translate(_ESCAPES) + '"'


def to_dot(contents: Contents) -> str:
    return "\n".join(["digraph {", "  node [shape=box];", *_Drawing(contents).lines(contents.template, "  "), "}", ""])


class _Drawing:
    def __init__(self, contents: Contents) -> None:
        self._labels = {part.node: part.label for part in contents.parts}
        self._bodies = {node: bodies for part in contents.parts for node, bodies in part.bodies.items()}
        self._names: dict[int, str] = {}

    def _name(self, node: int) -> str:
        return self._names.setdefault(node, f"n{len(self._names)}")

    def lines(self, template: Template, indent: str) -> Iterator[str]:
        for node in template.nodes():
            name, (kind, inner) = self._name(node), self._inside(template, node)
            text = [self._labels.get(node), _kernel(template, node) if kind == "kernel" else kind]
            yield f"{indent}{name} [label={quoted(chr(10).join(filter(None, text)))}];"
            for number, (title, body) in enumerate(inner):
                yield f"{indent}subgraph cluster_{name}_{number} {{"
                yield f"{indent}  label={quoted(title)};"
                yield from self.lines(body, indent + "  ")
                yield f"{indent}}}"
                dependent = {end for _, end in body.edges()}
                for first in body.nodes():
                    if first not in dependent:
                        yield f"{indent}{name} -> {self._name(first)} [style=dashed];"
        for start, end in template.edges():
            yield f"{indent}{self._name(start)} -> {self._name(end)};"

    def _inside(self, template: Template, node: int) -> tuple[str, list[tuple[str, Template]]]:
        """Return what to call a node, and the graphs in it."""
        if node in self._bodies:
            kind, bodies = self._bodies[node]
            titles = _BODIES.get(kind) or [f"case {number}" for number in range(len(bodies))]
            return kind, list(zip(titles, bodies, strict=False))
        kind = template.kind(node)
        return ("child graph", [("child", template.child(node))]) if kind == "graph" else (kind.replace("_", " "), [])


def _kernel(template: Template, node: int) -> str:
    launch = template.kernel_parameters(node)
    failed, symbol = template.context.cuda.cuFuncGetName(launch.func) if int(launch.func) else (True, b"")
    name = "kernel" if failed else symbol.decode(errors="replace")
    grid, block = ([getattr(launch, f"{what}Dim{axis}") for axis in "XYZ"] for what in ("grid", "block"))
    sizes = (
        " x ".join(str(n) for place, n in enumerate(each) if max(each[place:]) > 1) or "1" for each in (grid, block)
    )
    # Every kernel that is generated from array code has this name.
    return "{}\ngrid {}, block {}".format("array kernel" if name == "run" else name, *sizes)
