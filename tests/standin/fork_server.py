"""Runs each command line that it reads as ``python`` would, in a child that has the slow imports done already.

A line is JSON: a folder, which gets the files "stdout" and "stderr", and the arguments. The reply is the exit status.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import sys

for name in ("baracuda", "scipy.signal", "scipy.stats", "pandas", "matplotlib.pyplot", "sklearn.cluster"):
    with contextlib.suppress(ImportError):
        importlib.import_module(name)

gc.freeze()  # or each child would search, and so copy, all of their objects

for line in sys.stdin:
    folder, *arguments = json.loads(line)
    if os.fork() == 0:
        os.chdir(folder)
        for number, name in enumerate(("stdout", "stderr"), 1):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            try:
                runpy.run_module(arguments[1], run_name="__main__")
            except SystemExit as ending:
                if ending.code:
                    raise
        else:
            sys.argv, sys.path[0] = arguments, os.path.dirname(arguments[0])
            runpy.run_path(arguments[0], run_name="__main__")
        sys.stdout.flush()
        os._exit(0)  # taking all those modules apart would cost as much as a script
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
