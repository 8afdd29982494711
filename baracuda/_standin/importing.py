"""Telling the user's own modules from installed ones, and compiling them with hooks."""

import ast
import builtins
import os
import site
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from baracuda._import_watch import later_spec
from baracuda._standin import hooks
from baracuda._standin.ownership import HOOKS
from baracuda._standin.rewriting import rewrite, room_to_recurse

_PACKAGE = Path(__file__).resolve().parent.parent


def compile_with_hooks(source: bytes, path: str) -> CodeType:
    tree: Any = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    with room_to_recurse():
        return compile(rewrite(tree, {}), path, "exec", dont_inherit=True)


def add_hooks(namespace: dict[str, Any]) -> None:
    namespace[HOOKS] = hooks
    setattr(builtins, HOOKS, hooks)  # for code that clears its globals, or is run with others


class _Loader(SourceFileLoader):
    """Neither reads nor writes ``__pycache__``, which plain Python shares."""

    def get_code(self, fullname: str) -> CodeType:
        return compile_with_hooks(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        add_hooks(vars(module))
        super().exec_module(module)


class Finder:
    """Claims the modules under ``folder``, under folders added to ``sys.path`` later, and in ``package``."""

    def __init__(self, folder: str, package: str | None = None) -> None:
        self._folder = folder
        self._package = None if package in (*sys.stdlib_module_names, "baracuda", "numpy") else package
        self._first_path = set(sys.path)
        installed = (*site.getsitepackages(), *map(sysconfig.get_path, ("stdlib", "platstdlib")))
        self._installed = [_PACKAGE, *(Path(each).resolve() for each in installed if each != sys.prefix)]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = later_spec(self, name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and spec.origin and self._is_users(name, spec.origin):
            spec.loader = _Loader(name, spec.origin)
        return spec

    def _is_users(self, name: str, origin: str) -> bool:
        if name.partition(".")[0] == self._package:
            return True
        if "site-packages" in origin or "dist-packages" in origin:
            return False
        file = Path(origin).resolve()
        if any(map(file.is_relative_to, self._installed)):
            return False
        folders = (self._folder, *(each for each in sys.path if each not in self._first_path))
        return any(file.is_relative_to(os.path.realpath(each)) for each in folders)
