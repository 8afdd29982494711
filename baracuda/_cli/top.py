"""Watch the GPUs and the processes that use them."""

import argparse
import itertools
import math
import shutil
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from baracuda._cli.options import positive
from baracuda._shortage import describe
from baracuda.errors import Error

if TYPE_CHECKING:
    from baracuda.cuda.nvml import Monitor, Process

_HOME_AND_CLEAR = "\x1b[H\x1b[2J"
_BAR = 20
_ENDLESS = 1e9  # seconds or readings. Far more would overflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i", "--interval", type=positive(float, _ENDLESS), default=1.0, help="seconds between readings"
    )
    parser.add_argument(
        "-n", "--count", type=positive(int, _ENDLESS), help="stop after this many (one, if not at a terminal)"
    )


def run(arguments: argparse.Namespace) -> int:
    from baracuda.cuda import nvml

    monitors, live = nvml.Monitor.all(), sys.stdout.isatty()
    count = arguments.count or (None if live else 1)
    try:
        for number in itertools.islice(itertools.count(), count):
            if number:
                time.sleep(arguments.interval)
            lines = [f"{time.strftime('%H:%M:%S')}  driver {nvml.driver_version()}, {len(monitors)} GPU(s)"]
            lines += [line for monitor in monitors for line in ("", *card_lines(monitor))]
            if live and count != 1:
                columns, rows = shutil.get_terminal_size()
                print(_HOME_AND_CLEAR, end="")
                lines = [line[:columns] for line in lines[: rows - 1]]
            print("\n".join(lines), flush=True)
    except KeyboardInterrupt:  # the usual way to leave
        print()
    return 0


def card_lines(monitor: "Monitor") -> list[str]:
    """Describe a card, leaving out what it does not report."""
    lines = [_reading(lambda: f"{monitor.index}  {monitor.name}") or "?  a card that does not answer"]
    for label, read, show in (
        ("busy", monitor.utilization, lambda each: f"{_bar(each.gpu, 100)} {each.gpu}%, memory {each.memory}%"),
        ("memory", monitor.memory, _memory),
        ("power", monitor.power, _power),
        ("heat", monitor.temperature, lambda each: f"{each.gpu} C"),
        (
            "clocks",
            monitor.clocks,
            lambda each: ", ".join([f"{each.sm} MHz", f"memory {each.memory} MHz", *each.reasons]),
        ),
        ("PCIe", monitor.pcie, _pcie),
        ("NVLink", monitor.nvlinks, lambda links: f"{sum(link.active for link in links)} of {len(links)} active"),
        ("ECC", monitor.ecc, _ecc),
    ):
        if value := _reading(read):
            lines.append(f"   {label:<7}{show(value)}")
    processes = sorted(_reading(monitor.processes) or (), key=lambda each: -(each.memory or 0))
    return lines + list(map(process_line, processes))


def _reading(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except Error:
        return None


def _bar(part: float, whole: float) -> str:
    filled = min(_BAR, math.ceil(_BAR * part / whole)) if whole else 0
    return f"[{'#' * filled:<{_BAR}}]"


def _memory(memory: Any) -> str:
    return f"{_bar(memory.used, memory.total)} {describe(memory.used)} of {describe(memory.total)}"


def _power(power: Any) -> str:
    watts = f"{power.watts:.0f} W"
    return f"{_bar(power.watts, power.limit)} {watts} of {power.limit:.0f} W" if power.limit else watts


def _pcie(link: Any) -> str:
    rates = [
        f"{describe(rate)}/s {way}" for rate, way in ((link.received, "in"), (link.sent, "out")) if rate is not None
    ]
    return ", ".join([f"gen {link.generation} x{link.width}", *rates])


def _ecc(ecc: Any) -> str:
    if not ecc.enabled or ecc.corrected is None:
        return "on" if ecc.enabled else "off"
    return f"{ecc.corrected} corrected, {ecc.uncorrected} uncorrected"


def process_line(process: "Process") -> str:
    # Any user chooses a process's name, which must not drive this one's terminal.
    name = "".join(each if each.isprintable() else "?" for each in process.name or "")
    memory = "" if process.memory is None else describe(process.memory)
    return f"   pid {process.pid:<8}{memory:>10}  {name}{' (graphics)' if process.graphics else ''}".rstrip()
