"""Parses the command line, and turns Baracuda's errors into messages."""

import argparse
import os
import sys
from collections.abc import Sequence

import baracuda
from baracuda._cli import cache, demo, doctor, run, top
from baracuda.errors import Error

# Each has a docstring, which is its help, ``add_arguments(parser)``, and ``run(arguments)``, which gives the status.
_COMMANDS = {"demo": demo, "run": run, "doctor": doctor, "top": top, "cache": cache}

_FAILED = 1
_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="baracuda", description="NumPy on the GPU, with operations fused.")
    parser.add_argument("--version", action="version", version=f"baracuda {baracuda.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    arguments = _parser().parse_args(argv)
    try:
        return _COMMANDS[arguments.command].run(arguments)
    except Error as error:
        print(f"baracuda: {type(error).__name__}: {error}", file=sys.stderr)
        return _FAILED
    except BrokenPipeError:  # as under ``| head``
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would fail to flush at exit
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
