"""``%load_ext baracuda``: hooks in every cell from then on, and in the modules beside the notebook."""

import ast
import os
import sys
from typing import Any

from baracuda._standin import policy
from baracuda._standin.importing import Finder, add_hooks
from baracuda._standin.rewriting import rewrite


class _Cells:
    """One of IPython's ``ast_transformers``."""

    def __init__(self, shell: Any) -> None:
        self.finder: Any = Finder(os.getcwd())
        self._shell = shell

    def visit(self, tree: ast.AST) -> ast.AST:
        add_hooks(self._shell.user_global_ns)  # ``%reset`` takes them away
        return rewrite(tree, self._shell.user_ns)


def load(shell: Any) -> None:
    from baracuda._inspection.magics import register_magics

    register_magics(shell)
    unload(shell)
    cells = _Cells(shell)
    shell.ast_transformers.append(cells)
    sys.meta_path.insert(0, cells.finder)
    policy.use_device(policy.DEFAULT_MIN_SIZE)


def unload(shell: Any) -> None:
    """Arrays and functions that were made meanwhile keep working, on the host."""
    for cells in [each for each in shell.ast_transformers if isinstance(each, _Cells)]:
        shell.ast_transformers.remove(cells)
        sys.meta_path.remove(cells.finder)
        policy.use_device(None)
