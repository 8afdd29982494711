"""If, while and switch nodes, whose bodies are array code and whose conditions are arrays."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, assign, full
from baracuda._compiler.layout import intern
from baracuda._driver import features
from baracuda._driver.graph import Template
from baracuda._engine.section import Section
from baracuda._interrupts import guarded_context
from baracuda._ops.table import OPS
from baracuda.cuda._graphs.contents import Recording
from baracuda.cuda._graphs.rebinding import names_of_function
from baracuda.dtypes import INT64, UINT32
from baracuda.errors import ArgumentError, ArgumentTypeError, CaptureError, DeviceError, DTypeError, ShapeError

Body = Callable[[], Any]
SETTER = '#include "conditions.cuh"\nextern "C" __global__ void run(conditions::Job job) { conditions::set(job); }\n'


def add_if(recording: Recording, condition: DeviceArray, then: Body, otherwise: Body | None) -> None:
    bodies = [then] if otherwise is None else [then, otherwise]
    _require("an if node" if otherwise is None else "an if node with two bodies", len(bodies) > 1, bodies)
    _branch(recording, "if", _one_element(condition, recording) != 0, bodies)


def add_switch(recording: Recording, index: DeviceArray, cases: Sequence[Body]) -> None:
    if not isinstance(cases, Sequence):
        raise ArgumentTypeError(f"cases must be a list of functions, not {type(cases).__name__}")
    if not cases:
        raise ArgumentError("a switch node needs at least one case")
    _require("a switch node", True, cases)
    if _one_element(index, recording).dtype.kind not in "biu":
        raise DTypeError(f"a switch node takes an integer, not {index.dtype}")
    wide = apply(OPS["copy"], (index,), None, INT64, "unsafe")
    _branch(recording, "switch", apply(OPS["where"], ((wide >= 0) & (wide < len(cases)), wide, len(cases))), cases)


def add_while(recording: Recording, condition: DeviceArray | Body, body: Body, limit: int | None) -> None:
    _require("a while node", False, [body])
    section, footprint = recording.section, recording.section.footprint
    rounds = None if limit is None else full(intern(section.engine, INT64, (1,)), 0)

    def goes_on() -> DeviceArray:
        value = _one_element(condition() if callable(condition) else condition, recording).reshape(1) != 0
        if footprint.word is not None:  # after an error the values mean nothing, and might never end the loop
            value = value & (footprint.word == 0)
        return value if rounds is None else value & (rounds < limit)

    first = goes_on()
    with _conditional(recording, "while", first, 1) as (handle, (template,)), _body(recording, template, body) as inner:
        _refuse_result(body(), inner.section)
        if rounds is not None:
            assign(rounds, rounds + 1)
        elif isinstance(condition, DeviceArray) and condition._buffer not in inner.section.written:
            raise CaptureError(
                "the body never writes to the condition, so the loop would never end; update it in place, or pass a "
                "function that computes it, such as `lambda: error > tolerance`"
            )
        _set_condition(inner, handle, goes_on())


def _require(feature: str, recent: bool, bodies: Sequence[Any]) -> None:
    for body in bodies:
        if not callable(body):
            raise ArgumentTypeError(f"the body of {feature} must be a function, not {type(body).__name__}")
    features.require(feature, cuda=(12, 8) if recent else (12, 4))


def _one_element(value: Any, recording: Recording) -> DeviceArray:
    if not isinstance(value, DeviceArray):
        raise ArgumentTypeError(f"a condition must be an array on the device, not {type(value).__name__}")
    if value.size != 1:
        raise ShapeError(f"a condition must have one element, not shape {value.shape}; use any() or all()")
    if value._layout.engine is not recording.section.engine:
        raise DeviceError(f"the condition is on {value.device}, but the graph is on {recording.section.engine.name}")
    return value


def _branch(recording: Recording, kind: str, value: DeviceArray, bodies: Sequence[Body]) -> None:
    with _conditional(recording, kind, value, len(bodies)) as (_, templates):
        for template, body in zip(templates, bodies, strict=True):
            with _body(recording, template, body) as inner:
                _refuse_result(body(), inner.section)


@guarded_context
def _conditional(
    recording: Recording, kind: str, value: DeviceArray, count: int
) -> Iterator[tuple[int, list[Template]]]:
    """Add the node, after a kernel that sets its condition. The capture is paused while the block fills the bodies."""
    capture, bodies = recording.capture, recording.part.bodies
    recording.part.unfinished += 1
    with capture.paused():
        handle = capture.template.new_condition()
    _set_condition(recording, handle, value)
    recording.section.settle()
    with capture.paused():
        node, templates = capture.template.add_conditional(capture.tail(), kind, handle, count)
        bodies[node] = kind, templates
        capture.follow([node], only=True)
        yield handle, templates
    recording.part.unfinished -= 1


def _body(recording: Recording, template: Template, body: Body) -> contextlib.AbstractContextManager[Recording]:
    """Return a context that captures into a body's template. The block is to call ``body``."""
    return recording.contents.recording(recording.part, template, [], names_of_function(body), recording.section)


def _refuse_result(result: Any, section: Section) -> None:
    if type(result) is DeviceArray and result._buffer in section.made:
        raise CaptureError("a body's result would be lost; write it to an array that was made before, with `x[...] =`")


def _set_condition(recording: Recording, handle: int, value: DeviceArray) -> None:
    word = apply(OPS["copy"], (value,), None, UINT32, "unsafe")
    card = recording.contents.card
    with recording.section.engine.access([word._buffer]):
        card.launcher(card.build([SETTER])[0], 1, 1, (ctypes.c_uint64 * 2)(handle, word._address()))()
