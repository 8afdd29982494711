"""Running a program as ``python`` would."""

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType

from baracuda._standin.blame import hide_our_frames, redirect_warnings
from baracuda._standin.importing import Finder, add_hooks, compile_with_hooks

_FAILED, _NO_SUCH_FILE, _INTERRUPTED = 1, 2, 130


def launch(program: str, arguments: Sequence[str], is_module: bool) -> int:
    """Run a script, a folder with a ``__main__.py``, "-" for standard input, or a module. SystemExit passes through.

    The program stays ``__main__`` afterwards, since its threads and exit handlers may still run.
    """
    is_folder = not is_module and program != "-" and pkgutil.get_importer(program) is not None
    if is_module or program == "-":
        folder = os.getcwd()
    else:
        folder = os.path.abspath(program) if is_folder else os.path.dirname(os.path.realpath(program))
    if not sys.flags.safe_path:
        sys.path[0] = "" if program == "-" else folder
    elif is_folder:
        sys.path.insert(0, folder)
    sys.argv = ["-m" if is_module else program, *arguments]
    sys.meta_path.insert(0, Finder(folder, program.partition(".")[0] if is_module else None))
    redirect_warnings()

    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    add_hooks(vars(main))
    sys.modules["__main__"] = main
    try:
        if is_module or is_folder:
            # This is what ``python -m`` calls. The public functions would drop the module when it ends.
            runpy._run_module_as_main(program if is_module else "__main__", is_module)  # type: ignore[attr-defined]
            return 0
        return _run_script(program, main)
    except SystemExit:
        raise
    except BaseException as error:
        hide_our_frames(error)
        sys.excepthook(type(error), error, error.__traceback__)
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else _FAILED


def _run_script(program: str, main: ModuleType) -> int:
    path = "<stdin>" if program == "-" else os.path.join(os.getcwd(), program)
    loader = SourceFileLoader("__main__", path)
    try:
        source = sys.stdin.buffer.read() if program == "-" else loader.get_data(path)
    except OSError as error:
        print(f"baracuda: can't open file {path!r}: [Errno {error.errno}] {error.strerror}", file=sys.stderr)
        return _NO_SUCH_FILE
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    exec(compile_with_hooks(source, path), vars(main))
    return 0
