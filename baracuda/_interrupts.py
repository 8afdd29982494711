"""Holding Ctrl-C and its kin back, so that work is never run twice or by half, and seeing that none is lost.

Python runs a handler only as a function starts or a generator resumes, as a loop turns, and after a call into C. So
statements that call nothing cannot be parted, and neither can they from one last call.
"""

import _signal  # type: ignore[import-not-found]  # signal.signal converts to enums, which triples its cost
import _thread
import contextlib
import functools
import operator
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Class = TypeVar("_Class", bound=type)

# The signals whose handlers commonly raise: Ctrl-C, a timeout, and a request to exit.
_HELD = tuple(getattr(_signal, name) for name in ("SIGINT", "SIGALRM", "SIGTERM") if hasattr(_signal, name))
_FINALIZING_MODULES = ("baracuda.", "weakref", "_weakrefset")
_get_handler, _set_handler = _signal.getsignal, _signal.signal
_rerunnable: set[Any] = set()  # the code of each finalizer that is marked so


class Hold:
    """A context in which those signals are noted in ``interrupted``, to be delivered at its end."""

    __slots__ = ("_handlers", "_holding", "interrupted")

    def __enter__(self) -> "Hold":
        self.interrupted: tuple[int, ...] = ()
        self._holding = False
        self._handlers: dict[int, Callable[..., Any]] = {}
        # Only the main thread runs handlers, and only one that Python installed can be put back.
        if threading.get_ident() == threading.main_thread().ident:
            for number in _HELD:
                if callable(handler := _get_handler(number)):
                    self._handlers[number] = handler
                    _set_handler(number, self._note)
        self._holding = True
        return self

    def _note(self, number: int, frame: Any) -> None:
        if not self._holding:  # one handler may raise while the others are being changed, and so leave this in place
            _set_handler(number, self._handlers[number])
            self._handlers[number](number, frame)
        elif number not in self.interrupted:
            self.interrupted += (number,)

    def __exit__(self, *exception: object) -> None:
        self._holding = False
        for number, handler in self._handlers.items():
            _set_handler(number, handler)
        if self.interrupted:
            self._deliver(*self.interrupted)

    def _deliver(self, number: int, *others: int) -> None:
        try:
            self._handlers[number](number, None)
        finally:
            if others:
                self._deliver(*others)


def give_way() -> None:
    """Deliver at once any signal that is being held back. A wait that may never end calls this now and then."""
    for number in _HELD if threading.current_thread() is threading.main_thread() else ():
        handler: Any = _get_handler(number)
        noted = False
        while isinstance(hold := getattr(handler, "__self__", None), Hold):
            noted |= number in hold.interrupted
            hold.interrupted = tuple(each for each in hold.interrupted if each != number)
            handler = hold._handlers[number]
        if noted:
            handler(number, None)


def uninterrupted(function: Callable[_Parameters, _Value]) -> Callable[_Parameters, _Value]:
    """Decorate a function that makes several changes, so that it makes all of them or none."""

    @functools.wraps(function)
    def held(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Value:
        with Hold():
            return function(*arguments, **keywords)

    return held


class _Method(property):
    """A method that is whatever its getter gives. It can still be called through the class, as ``ExitStack`` does."""

    def __call__(self, instance: Any, *arguments: Any) -> Any:
        return self.__get__(instance)(*arguments)


class _Ends:
    """A context made of two callables. With no Python of its own, it gives a signal no place to land between them."""

    __slots__ = ("_enter", "_exit")
    __enter__: Any = _Method(operator.attrgetter("_enter"))
    __exit__: Any = _Method(operator.attrgetter("_exit"))

    def __init__(self, enter: Callable[[], Any], leave: Callable[..., Any]) -> None:
        self._enter, self._exit = enter, leave


def locked(lock: threading.RLock, prepare: Callable[[], _Value]) -> AbstractContextManager[_Value]:
    """Return a context that holds the lock, and gives what ``prepare`` returns under it. No signal leaves it held."""

    def enter() -> _Value:
        taken = False
        try:
            with lock:
                value = prepare()
                taken = True
                lock.acquire()  # for the block. It cannot wait, so it cannot fail
        except BaseException:
            if taken:
                lock.release()
            raise
        return value

    return _Ends(enter, lock.__exit__)


def call_under(locks: Sequence[AbstractContextManager[Any]], function: Callable[..., object], *arguments: Any) -> None:
    """Call a function with these locks held. An ``ExitStack`` could be interrupted as it takes or frees one."""
    with locks[0]:
        if len(locks) > 1:
            call_under(locks[1:], function, *arguments)
        else:
            function(*arguments)


def undoing(undo: Callable[[], object]) -> AbstractContextManager[None]:
    """Return a context that is sure to end with a call of ``undo``, for a change that has been made already."""
    return _Ends(type(None), _sure_exit(lambda *_: undo(), 0))


def guarded(manager: _Class) -> _Class:
    """Decorate a context manager's class, so that each end runs with signals held, and one never without the other.

    Otherwise Ctrl-C could land on the first line of ``__exit__``. That cannot swallow an exception.
    """
    cls: Any = manager
    enter, leave = cls.__enter__, cls.__exit__
    named = leave.__code__.co_argcount - 1

    @functools.wraps(enter)
    def held_enter(instance: Any) -> Any:
        entered = False
        try:
            with Hold():
                value = enter(instance)
                entered = True
        except BaseException as error:
            if entered:
                leave(instance, type(error), error, error.__traceback__)
            raise
        return value

    cls.__enter__ = held_enter
    cls.__exit__ = _Method(lambda instance: _sure_exit(functools.partial(leave, instance), named))
    return manager


@guarded
class _Guarded:
    def __init__(self, manager: AbstractContextManager[Any]) -> None:
        self._manager = manager

    def __enter__(self) -> Any:
        return self._manager.__enter__()

    def __exit__(self, kind: Any, error: Any, place: Any) -> None:
        self._manager.__exit__(kind, error, place)


def guarded_context(
    function: Callable[_Parameters, Iterator[_Value]],
) -> Callable[_Parameters, AbstractContextManager[_Value]]:
    """As ``contextlib.contextmanager``, and then ``guarded``."""
    make = contextlib.contextmanager(function)
    return functools.wraps(function)(lambda *arguments, **keywords: _Guarded(make(*arguments, **keywords)))


def _sure_exit(leave: Callable[..., object], named: int) -> Callable[..., Any]:
    """Return an ``__exit__`` that calls ``leave`` once, with that many of its arguments, wherever a signal lands.

    A function can be interrupted before its first ``try``, but a generator resumes inside one. ``min`` is a way for
    C to send it each argument. It needs two of them, and returns the first.
    """
    steps = _leaving(leave, named)
    next(steps)
    return functools.partial(min, None, None, key=steps.send)


def _leaving(leave: Callable[..., object], named: int) -> Generator[int, Any, None]:
    begun = False
    try:
        yield 0
        yield 0
        arguments: list[Any] = []
        while len(arguments) < named:
            arguments.append((yield 0))
        with Hold():
            begun = True
            leave(*arguments)
    except GeneratorExit:  # the block was never entered
        return
    except BaseException as error:
        if not begun:
            leave(type(error), error, error.__traceback__)
        raise
    del arguments, leave
    while True:
        yield 0


def rerunnable(finalizer: _Function) -> _Function:
    """Mark a ``__del__`` that does no harm when it is run again, as it then is if a signal cuts it short."""
    _rerunnable.add(finalizer.__code__)
    return finalizer


@functools.cache
def keep_interrupts() -> None:
    """Have a signal that lands in a finalizer sent again. Python drops what it raises, and array code runs many."""
    previous = sys.unraisablehook

    def hook(report: Any, exiting: Any = sys.is_finalizing) -> None:
        if exiting() or (number := _signal_behind(report.exc_value)) is None:
            previous(report)
            return
        if report.exc_traceback is not None:
            _finalize_again(report.exc_traceback, report.object)
        _thread.start_new_thread(_thread.interrupt_main, (number,))  # from this thread, it would land here

    sys.unraisablehook = hook


def _finalize_again(place: Any, finalizer: Any) -> None:
    """One of ours, or of a weak container's, that had not begun would leak what it gives back."""
    frame = place.tb_frame
    code = frame.f_code
    if not code.co_argcount or not frame.f_globals.get("__name__", "").startswith(_FINALIZING_MODULES):
        return
    if code in _rerunnable or place.tb_lineno == code.co_firstlineno:
        first = frame.f_locals[code.co_varnames[0]]
        if code.co_name == "__del__":
            first.__del__()
        elif callable(finalizer):
            finalizer(first)


def _signal_behind(error: BaseException | None) -> Any:
    """Return the signal whose handler raised this, if that can be told."""
    if type(error) is KeyboardInterrupt:
        return _signal.SIGINT
    codes = {frame.f_code for frame, _ in traceback.walk_tb(getattr(error, "__traceback__", None))}
    found = [number for number in _HELD if _code(_get_handler(number)) in codes]
    return found[0] if len(found) == 1 else None


def is_interruption(error: BaseException) -> bool:
    """Whether a signal's handler raised this, as a timeout's does. It is then no failure of the work in hand."""
    handlers = {_code(_get_handler(number)) for number in _HELD}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _code(handler: Any) -> Any:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)
