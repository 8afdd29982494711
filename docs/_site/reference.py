"""Writes the API reference into ``api/``: a page for each public module, an entry for each name in ``__all__``.

Sphinx's autodoc does not serve, since it would show ufuncs as data, repeat NumPy's docstrings for what is NumPy's, and
take ``bc.compress`` the function for the package.
"""

import ctypes
import enum
import functools
import importlib
import inspect
import pkgutil
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, get_origin

from docutils import nodes
from numpy.typing import DTypeLike
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.inspect import stringify_signature
from sphinx.util.typing import stringify_annotation

import baracuda

ROOT = baracuda.__name__
PLAIN = (bool, int, float, str, tuple, dict, type(None))
logger = logging.getLogger(__name__)


def public_modules(module: ModuleType = baracuda) -> Iterator[ModuleType]:
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{module.__name__}.{found.name}"))


@functools.cache
def public_names(module: ModuleType) -> list[str]:
    if not hasattr(module, "__all__") and not children(module):
        logger.warning("%s has no __all__, so its public names are unknown", module.__name__)
    names = {*getattr(module, "__all__", ()), *(dir(module) if module is baracuda else ())}  # some of those are lazy
    names = {name for name in names if not name.startswith("_") and not inspect.ismodule(getattr(module, name))}
    return sorted(names, key=lambda name: (name.lower(), name))


@functools.cache
def homes() -> dict[int, str]:
    """Choose where each function and class is described. Its other names link to that one."""
    places = [
        (getattr(value, "__name__", name) != name, -module.__name__.count("."), f"{module.__name__}.{name}", id(value))
        for module in public_modules()
        for name in public_names(module)
        if callable(value := getattr(module, name))
    ]
    return {identity: path for *_, path, identity in sorted(places, reverse=True)}


def is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] == ROOT


def link(path: str, role: str = "obj") -> str:
    return f":py:{role}:`{path.replace(ROOT, 'bc', 1)} <{path}>`"


def directive(kind: str, head: str, *paragraphs: str, options: str = "") -> str:
    body = "\n\n".join(filter(None, paragraphs))
    return f".. py:{kind}:: {head}\n" + textwrap.indent(f"{options}\n\n{body}\n", "   ")


class Spelled(str):
    """A default as one would write it. A sentinel has no spelling, and is shown as an ellipsis."""

    __repr__ = str.__str__

    @classmethod
    def of(cls, default: Any) -> Any:
        if default is inspect.Parameter.empty or not repr(default).startswith("<"):
            return default
        return cls(getattr(default, "__name__", "..."))


def signature(value: Any, bound: bool = False) -> str:
    """The real one, less the annotations that say nothing."""
    try:
        found = inspect.signature(value)
    except ValueError:  # a class whose constructor is a built-in one
        return ""
    parameters = [
        each.replace(
            default=Spelled.of(each.default), annotation=each.empty if each.annotation is Any else each.annotation
        )
        for each in list(found.parameters.values())[bound:]
    ]
    text = stringify_signature(
        found.replace(parameters=parameters),
        show_return_annotation=not inspect.isclass(value) and found.return_annotation is not Any,
        unqualified_typehints=True,
    )
    return text.replace(stringify_annotation(DTypeLike, "smart"), "DTypeLike")


def description(value: Any, path: str) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    if not text:
        logger.warning("%s has no docstring", path)
    return text


def function_entry(name: str, value: Any, path: str) -> str:
    text = description(value, path)
    # A ufunc's docstring begins with its operands, as NumPy's do, where its class may take any number.
    if stated := re.match(r"\w+(\(.*\))\n\n", text):
        return directive("function", name + stated[1], text[stated.end() :])
    return directive("function", name + signature(value), text)


def literals(items: Any) -> str:
    return ", ".join(f"``{item}``" for item in items)


def members(owner: type) -> dict[str, Any]:
    """Return what a class defines or takes from a private base. A field that is only annotated is its annotation."""
    found: dict[str, Any] = {}
    for base in reversed(owner.__mro__):
        inherited = any(id(other) in homes() and issubclass(other, base) for other in owner.__mro__[1:])
        if is_ours(base) and not inherited:
            # Some descriptors only say what to use instead.
            found |= {name: value for name, value in vars(base).items() if hasattr(owner, name)}
            found |= {name: Field(kind) for name, kind in inspect.get_annotations(base).items()}
    return {name: value for name, value in sorted(found.items()) if not name.startswith("_") or name == "__call__"}


class Field:
    def __init__(self, annotation: Any) -> None:
        self.type = stringify_annotation(annotation, "smart")


def member_entry(owner: type, name: str, value: Any, module: ModuleType) -> str:
    if isinstance(value, Field):
        return directive("attribute", name, options=f":type: {value.type}")
    is_property = isinstance(value, property | functools.cached_property)
    if not is_property and not inspect.isroutine(getattr(owner, name)):
        return directive("attribute", name)
    overridden = (vars(base).get(name) for base in owner.__mro__ if is_ours(base))
    text = next((inspect.cleandoc(each.__doc__) for each in overridden if each is not None and each.__doc__), "")
    if not text and name in public_names(module):
        text = f"See {link(f'{module.__name__}.{name}')}."
    if is_property:
        return directive("property", name, text)
    on_class = isinstance(value, classmethod | staticmethod)
    head = name + signature(getattr(owner, name), bound=not on_class)
    return directive("method", head, text, options=f":{type(value).__name__}:" if on_class else "")


def class_entry(name: str, value: type, module: ModuleType) -> str:
    path = f"{module.__name__}.{name}"
    if issubclass(value, ctypes.Structure | ctypes.Union):
        fields = literals(field[0] for field in value._fields_)
        return directive("class", name, inspect.cleandoc(value.__doc__ or ""), f"Fields: {fields}.")
    if issubclass(value, enum.Enum):
        values = literals(f"{key} = {each.value!r}" for key, each in value.__members__.items())
        return directive("class", name, inspect.cleandoc(value.__doc__ or ""), f"Members: {values}.")
    is_error = issubclass(value, BaseException)
    bases = [link(homes()[id(base)]) for base in value.__bases__ if is_ours(base) and id(base) in homes()]
    bases += [f"``{base.__name__}``" for base in value.__bases__ if is_error and not is_ours(base)]
    return directive(
        "exception" if is_error else "class",
        name + ("" if is_error else signature(value)),
        description(value, path),
        f"A subclass of {' and '.join(bases)}." if bases else "",
        *(member_entry(value, key, member, module) for key, member in members(value).items()),
    )


def entry(module: ModuleType, name: str) -> tuple[str, str]:
    """Return the heading that a name comes under, and its entry."""
    value, path = getattr(module, name), f"{module.__name__}.{name}"
    if isinstance(value, dict) and name.endswith("PROTOTYPES"):
        return "Values", directive("data", name, f"The prototypes of {literals(value)}.")
    if isinstance(value, PLAIN):
        return "Values", directive("data", name, options=f":value: {value!r}" if len(repr(value)) < 60 else "")
    if get_origin(value):
        return "Values", directive("data", name, f"An annotation, which stands for ``{value!r}``.")
    if inspect.isclass(value) and issubclass(value, ctypes._CFuncPtr):
        return "Values", directive("data", name, "The type of a callback, from ``ctypes.CFUNCTYPE``.")
    if not is_ours(value):
        origin = getattr(value, "__module__", type(value).__module__).partition(".")[0]
        return "From other packages", directive("data", name, f"As in ``{origin}``.")
    heading = "Classes" if inspect.isclass(value) else "Functions" if callable(value) else "Values"
    if homes().get(id(value), path) != path:
        return heading, directive("data", name, f"Another name for {link(homes()[id(value)])}.")
    if inspect.isclass(value):
        return heading, class_entry(name, value, module)
    if callable(value):
        return heading, function_entry(name, value, path)
    return heading, directive("data", name, description(value, path))


def children(module: ModuleType) -> list[str]:
    return [each.__name__ for each in public_modules(module) if each.__name__.rpartition(".")[0] == module.__name__]


def page(module: ModuleType) -> str:
    name, names = module.__name__, public_names(module)
    parts = [f"{name}\n{'=' * len(name)}", f".. py:currentmodule:: {name}", description(module, name)]
    if module is not baracuda and children(module):
        parts.append(".. toctree::\n   :maxdepth: 1\n\n" + textwrap.indent("\n".join(children(module)), "   "))
    entries = {each: entry(module, each) for each in names}
    for heading in ("Classes", "Functions", "Values", "From other packages"):
        section = {each: text for each, (under, text) in entries.items() if under == heading}
        if section:
            index = " ".join(f":py:obj:`~{name}.{each}`" for each in section) if len(section) > 5 else ""
            parts += [f"{heading}\n{'-' * len(heading)}", index, *section.values()]
    return "\n\n".join(parts) + "\n"


def write_pages(app: Sphinx) -> None:
    folder = Path(app.srcdir, "api")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for module in public_modules():
        (folder / f"{module.__name__}.rst").write_text(page(module), "utf-8")


def list_modules(_app: Sphinx, name: str, source: list[str]) -> None:
    if name == "reference":
        modules = [ROOT, *children(baracuda)]
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", "", *(f"api/{each}" for each in modules), "```", ""])
        source[0] += "\n| Module | What it holds |\n|---|---|\n"
        for each in modules:
            summary = inspect.cleandoc(sys.modules[each].__doc__).partition("\n\n")[0].replace("\n", " ")
            source[0] += f"| [`{each}`](api/{each}.rst) | {summary} |\n"


@functools.cache
def class_homes() -> dict[str, str]:
    """Map the names by which annotations know our classes, which are often private ones, to their entries."""
    found = {}
    for module in public_modules():
        for name in public_names(module):
            if inspect.isclass(value := getattr(module, name)) and is_ours(value):
                found[f"{value.__module__}.{value.__name__}"] = found[f"{module.__name__}.{name}"] = homes()[id(value)]
    return found


def link_annotations(_app: Sphinx, tree: nodes.document) -> None:
    """Sphinx would search every entry for each annotation, which is slow, and takes ``bool`` for ``bc.bool``."""
    for node in list(tree.findall(pending_xref)):
        if node["refdomain"] == "py" and "refspecific" in node:
            target = node["reftarget"]
            if home := class_homes().get(target) or class_homes().get(f"{node['py:module']}.{target}"):
                node["reftarget"] = home
                del node["refspecific"]
            else:
                node.replace_self(node.children)


def check_coverage(app: Sphinx, _environment: Any) -> None:
    described = app.env.domains.python_domain.objects
    for module in public_modules():
        for name in public_names(module):
            if f"{module.__name__}.{name}" not in described:
                logger.warning("%s.%s is missing from the reference", module.__name__, name)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", list_modules)
    app.connect("doctree-read", link_annotations)
    app.connect("env-check-consistency", check_coverage)
    return {"parallel_read_safe": True}
