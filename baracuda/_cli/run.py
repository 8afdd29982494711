"""Run a program written for NumPy, with its large array work on the device."""

import argparse
import contextlib
import os

from baracuda import config
from baracuda._cli.options import positive
from baracuda._engine.devices import get_engine
from baracuda._standin import policy


class _Program(argparse.Action):
    """Takes the rest of the command line, options and all."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object, *_: object
    ) -> None:
        words = list(values) if isinstance(values, list) else []
        namespace.program = words[1:] if words[:1] == ["--"] else words
        if not namespace.program:
            parser.error("name a script, or a module after -m")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False  # or the program's own options could be taken for ambiguous ones of these
    parser.usage = "baracuda run [options] (script.py | -m module) [arguments]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument("--profile", action="store_true", help="end with what ran where, and the transfers by line")
    parser.add_argument(
        "--device-random", action="store_true", help="draw large random arrays on the device, with other numbers"
    )
    parser.add_argument(
        "--min-size",
        type=positive(int),
        default=policy.DEFAULT_MIN_SIZE,
        metavar="N",
        help="leave work on fewer elements to NumPy (default: %(default)s)",
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, action=_Program, help="the script and its arguments")


def run(arguments: argparse.Namespace) -> int:
    from baracuda._standin import launching, report

    if arguments.device is not None:
        os.environ["BARACUDA_DEVICE"] = arguments.device
    # A bad setting is an error now. Later it would only send all the work to the host.
    config.fusion(), config.cpu_jit()
    if (name := config.device()) is not None:
        get_engine(name)
    policy.use_device(arguments.min_size)
    policy.device_random = arguments.device_random
    with report.profiled() if arguments.profile else contextlib.nullcontext():
        return launching.launch(arguments.program[0], arguments.program[1:], arguments.is_module)
