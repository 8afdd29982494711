"""``%bctime`` and ``%%bctime``, for IPython and Jupyter."""

import ast
import re
from typing import Any

_OPTION = re.compile(r"\s*-(?:(?P<count>[nr])\s*(?P<value>\d+)|(?P<flags>[oq]+))(?=\s|$)")


def register_magics(shell: Any) -> None:
    """Add the magics to an ``InteractiveShell``. Doing so again does no harm."""
    from IPython.core.magic import needs_local_scope, no_var_expand

    def bctime(line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        """Time array code up to the end of its work on the device, as ``bc.timeit`` does.

        Usage: ``%bctime [-n N] [-r R] [-o] [-q] statement``, or ``%%bctime [options] [setup]`` above a cell.

        -n N  calls in a batch; by default, enough for 50 ms
        -r R  batches; by default 7, or 3 if they are slow
        -o    return the Timing
        -q    print nothing

        Names end up as one run leaves them, but an array that is updated in place is updated by every run.
        """
        in_function = local_ns is not None and local_ns is not shell.user_ns
        return _run(shell, line, cell, shell.user_ns | local_ns if in_function else shell.user_ns)

    shell.register_magic_function(needs_local_scope(no_var_expand(bctime)), "line_cell")


def _run(shell: Any, line: str, cell: str | None, namespace: dict[str, Any]) -> Any:
    from IPython.core.error import UsageError

    from baracuda._inspection.statements import time_source

    counts: dict[str, int] = {}
    flags = ""
    while option := _OPTION.match(line):
        if option["count"]:
            counts[option["count"]] = int(option["value"])
        flags += option["flags"] or ""
        line = line[option.end() :]
    line = line.strip()
    source = line if cell is None else cell
    if not source.strip():
        raise UsageError("bctime needs code to time: %bctime [-n N] [-r R] [-o] [-q] statement")
    if 0 in counts.values():
        raise UsageError("bctime's -n and -r must be at least 1")
    if cell is not None and line:
        exec(compile(shell.transform_ast(ast.parse(shell.transform_cell(line))), "<setup>", "exec"), namespace)

    source = shell.transform_cell(source)
    path = shell.compile.cache(source, shell.execution_count)  # so that tracebacks show the lines
    timing = time_source(source, path, namespace, counts.get("n"), counts.get("r"), shell.transform_ast)
    if "q" not in flags:
        print(timing)
    return timing if "o" in flags else None
