"""``%load_ext baracuda``: hooks in every cell from then on, and in the modules beside the notebook."""

import ast
import os
import sys
from typing import Any

from baracuda._inspection.magics import register_magics
from baracuda._standin import policy, storage
from baracuda._standin.array import adopted
from baracuda._standin.blame import hide_our_frames, redirect_warnings
from baracuda._standin.containers import lent
from baracuda._standin.importing import Finder, add_hooks
from baracuda._standin.rewriting import rewrite


class _Cells:
    """One of IPython's ``ast_transformers``."""

    def __init__(self, shell: Any) -> None:
        self.finder: Any = Finder(os.getcwd())
        self.shells_showtraceback = shell.showtraceback
        self._shell = shell

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        hide_our_frames(sys.exception())
        self.shells_showtraceback(*args, **kwargs)

    def visit(self, tree: ast.AST) -> ast.AST:
        add_hooks(self._shell.user_global_ns)  # ``%reset`` takes them away
        return rewrite(tree, self._shell.user_ns)


def load(shell: Any) -> None:
    register_magics(shell)
    if any(isinstance(each, _Cells) for each in shell.ast_transformers):
        return
    cells = _Cells(shell)
    shell.ast_transformers.append(cells)
    sys.meta_path.insert(0, cells.finder)
    shell.showtraceback = cells.showtraceback
    redirect_warnings()
    policy.use_device(policy.DEFAULT_MIN_SIZE)
    for name in list(shell.user_ns):
        shell.user_ns[name] = adopted(shell.user_ns, name)


def unload(shell: Any) -> None:
    """Arrays and functions that were made meanwhile keep working, on the host."""
    for cells in [each for each in shell.ast_transformers if isinstance(each, _Cells)]:
        shell.ast_transformers.remove(cells)
        sys.meta_path.remove(cells.finder)
        if shell.showtraceback == cells.showtraceback:
            shell.showtraceback = cells.shells_showtraceback
        policy.use_device(None)
        storage.move_all_to_host()
        # Later cells have no hooks, so they are best given ndarrays.
        shell.user_ns.update({name: lent(value) for name, value in list(shell.user_ns.items())})
