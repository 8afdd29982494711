"""Running one of NumPy's operations where it belongs.

Large work goes to the device. Small work follows its operands there for a while, so that it fuses with the large work
around it, and otherwise runs on the host. So does whatever the device declines, or raises an error for: NumPy then
gives the answer, or raises the error in its own words.
"""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._engine.buffer import Buffer
from baracuda._standin import policy, storage
from baracuda._standin.array import StandIn, adopt, is_view_of
from baracuda._standin.catalogue import Routine
from baracuda._standin.containers import ATOMS, SIMPLE, collect, replaced
from baracuda._standin.results import from_device
from baracuda._standin.sizes import Arguments
from baracuda._standin.storage import is_large, lock
from baracuda.errors import UnavailableError

# With these, the device's function means something else.
_HOST_KEYWORDS = frozenset(("device", "like", "overwrite_input", "writeable"))
_OWN_OPERANDS = ATOMS | {StandIn, np.ndarray}  # operands that run none of a library's code
_BYTES_PER_ELEMENT = 8


class _Declined(Exception):
    """The device is not to run this, for the reason given."""


def run(routine: Routine, args: tuple[Any, ...], kwargs: Arguments) -> Any:
    """Return what ``routine.host(*args, **kwargs)`` would, given ndarrays for stand-ins."""
    if routine.device is not None and not routine.partial:
        with lock:
            if (result := _at_once(routine, args, kwargs)) is not None:
                return result
    arrays: list[Any] = []
    plain = collect(args, arrays)
    if kwargs:
        plain &= collect(kwargs.values(), arrays) and _HOST_KEYWORDS.isdisjoint(kwargs)
    if routine.in_situ:
        large = False
        wanted = bool(arrays) and all(map(_is_on_device, arrays))
    else:
        large = _is_large_work(routine, arrays, args, kwargs)
        wanted = large or _follows_operands(arrays)
    if wanted:
        targets: list[tuple[Buffer, int]] = []
        try:
            if routine.device is None:
                raise _Declined("only NumPy does this")
            if not plain:
                raise _Declined("an argument is not made of plain numbers")
            if not routine.in_situ and policy.wants_floating_errors():
                raise _Declined("floating-point errors are to be reported")
            with lock:
                return _on_device(routine, args, kwargs, arrays, large, targets)
        except Exception as error:
            if any(buffer.version != version for buffer, version in targets):
                raise  # it has written something, which a second try would do again
            if isinstance(error, UnavailableError):
                policy.warn_of_absence(routine.name, error)
            if large:
                policy.note_host_call(routine.name, str(error))
    elif policy.host_calls is not None and not (routine.in_situ or routine.partial) and any(map(_is_large, arrays)):
        policy.note_host_call(routine.name, "its operands are on the host")
    if StandIn in map(type, arrays):
        return _on_host(routine, args, kwargs)
    del arrays
    return adopt([routine.host(*args, **kwargs)])


def _at_once(routine: Routine, args: tuple[Any, ...], kwargs: Arguments) -> Any:
    """The short path, for a call that writes nothing, on numbers and on arrays that are on the device. Or None."""
    operands, values, large = [], [], routine.in_situ
    for each in args:
        if type(each) is StandIn:
            array = each._array
            if type(array) is not DeviceArray or each._token is not each._storage.token:
                return None
            large = large or array._layout.size >= policy.min_size
            operands.append(each)
            values.append(array)
        elif type(each) in SIMPLE:
            values.append(each)
        else:
            return None
    if not (operands and large) or policy.wants_floating_errors():
        return None
    if kwargs and not (SIMPLE.issuperset(map(type, kwargs.values())) and _HOST_KEYWORDS.isdisjoint(kwargs)):
        return None
    if routine.written is not None and StandIn in map(type, routine.written(args, kwargs)):
        return None
    try:
        result = routine.device(*values, **kwargs)  # type: ignore[misc]
        if not routine.in_situ:
            for each in operands:
                each._storage.spent = 0
        return from_device(result, operands)
    except Exception:
        return None


def _is_large(array: Any) -> bool:
    return is_large(array._array if type(array) is StandIn else array)


def _is_on_device(array: Any) -> bool:
    return type(array) is StandIn and array._storage.on_device


def _is_large_work(routine: Routine, arrays: list[Any], args: tuple[Any, ...], kwargs: Arguments) -> bool:
    least = policy.min_size
    for place, each in enumerate(arrays):
        if _is_large(each):
            whole = place or not routine.partial
            if _is_on_device(each):
                if whole:
                    return True
            elif not storage.fits(each.nbytes):
                return False
            else:
                can_move = type(each) is StandIn and not each._storage.is_lent
                if whole and (can_move or routine.heavy):
                    return True
                if not can_move:
                    least = max(least, each.size)  # it would be uploaded for this call alone
    if routine.estimate is None or (len(arrays) < 2 and not routine.creates):
        return False
    try:
        work = routine.estimate(*args, **kwargs)
    except Exception:
        return False
    return work >= least and (bool(arrays) or storage.fits(int(work) * _BYTES_PER_ELEMENT))


def _follows_operands(arrays: list[Any]) -> bool:
    found = False
    for each in arrays:
        if _is_on_device(each):
            if not each._storage.charge():
                return False
            found = True
    return found


def _on_device(
    routine: Routine, args: tuple[Any, ...], kwargs: Arguments, arrays: list[Any], large: bool, targets: list[Any]
) -> Any:
    """Add to ``targets`` each buffer that the call is to write, with its version."""
    storage.note_device_use()
    stand_ins = [each for each in arrays if type(each) is StandIn]
    spent = 0
    if not large:
        # A chain of small operations must end on the host, so each passes its count on to what it touches.
        small = [each._storage for each in stand_ins if not each._storage.is_large]
        spent = max([each.spent for each in small if each.on_device], default=0)
    for target in () if routine.written is None else routine.written(args, kwargs):
        if type(target) is np.ndarray or (type(target) is StandIn and not _bring(target, large, spent)):
            raise _Declined("it writes to an array that must stay on the host")
        if type(target) is StandIn and type(target._current()) is DeviceArray:  # a selection's buffer means a wait
            targets.append((target._current()._buffer, target._current()._buffer.version))
    for each in stand_ins:
        _bring(each, large and _is_large(each), spent)
        if large:
            each._storage.spent = 0
    if not large and any(_is_large(each) and not _is_on_device(each) for each in arrays):
        raise _Declined("a large operand would be uploaded for a little work")
    new_args = [replaced(each, StandIn._current) for each in args]
    new_kwargs = replaced(kwargs, StandIn._current)
    return from_device(routine.device(*new_args, **new_kwargs), stand_ins, spent)  # type: ignore[misc]


def _bring(array: StandIn, large: bool, spent: int) -> bool:
    """Move an operand to the device, unless it is a small part of something large. Return whether it is there."""
    place = array._storage
    if place.on_device:
        return True
    place.spent = spent
    return (large or not place.is_large) and place.move_to_device()


def _on_host(routine: Routine, args: tuple[Any, ...], kwargs: Arguments) -> Any:
    """Call NumPy's. A result that is an operand, or a view of one, is so for the stand-ins too."""
    given: dict[int, tuple[StandIn, np.ndarray]] = {}
    may_copy = routine.only_reads and not kwargs and all(type(each) in _OWN_OPERANDS for each in args)
    for target in routine.written(args, kwargs) if may_copy and routine.written is not None else ():
        if type(target) is StandIn:
            given[id(target)] = target, target._lend()

    def convert(array: StandIn) -> np.ndarray:
        if id(array) not in given:
            given[id(array)] = array, array._read() if may_copy else array._lend()
        return given[id(array)][1]

    new_args = [replaced(each, convert) for each in args]
    result = adopt([routine.host(*new_args, **replaced(kwargs, convert))])
    if type(result) is np.ndarray:
        return _traced_back(result, given)
    if type(result) in (list, tuple) and result and type(result[0]) is np.ndarray:
        return type(result)([_traced_back(each, given) for each in result])
    return result


def _traced_back(result: Any, given: dict[int, tuple[StandIn, np.ndarray]]) -> Any:
    if type(result) is not np.ndarray:
        return result
    for array, real in given.values():
        if result is real:
            return array
    for array, _ in given.values():
        place = array._storage
        if is_view_of(result, place.whole):
            return array._view(result, place.token)
    return result
