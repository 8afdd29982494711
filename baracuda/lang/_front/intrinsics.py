"""How a function gets a meaning in kernels other than its own source."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from baracuda.errors import UnsupportedError
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.values import Refusal, Value

P = ParamSpec("P")
Handler = Callable[..., Value]

# By the function's id, with the function. A handler takes the interpreter and then the call's values.
_HANDLERS: dict[int, tuple[Any, Handler]] = {}


def handler_of(function: Any) -> Handler | None:
    found = _HANDLERS.get(id(function))
    return None if found is None else found[1]


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    """Give functions that exist already, such as ``len``, their meaning in kernels."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.update({id(function): (function, handler) for function in functions})
        return handler

    return register


def intrinsic(
    feature: str | None = None, capability: int = 0
) -> Callable[[Callable[Concatenate[Interpreter, P], Any]], Callable[P, Any]]:
    """Make a function of ``bc.lang`` from its handler, whose name, docstring and other parameters it takes.

    It is refused on a target that lacks the ``feature``, or on a GPU whose compute capability is lower.
    """

    def make(handler: Callable[Concatenate[Interpreter, P], Any]) -> Callable[P, Any]:
        name = handler.__name__
        signature = inspect.signature(handler)

        @functools.wraps(handler)
        def public(*arguments: P.args, **keywords: P.kwargs) -> Any:
            raise UnsupportedError(f"bc.lang.{name} can only be called in a kernel, or in a function that one calls")

        @handles(public)
        @functools.wraps(handler)
        def checked(t: Interpreter, *arguments: P.args, **keywords: P.kwargs) -> Value:
            dialect = t.builder.dialect
            if feature is not None:
                t.builder.require(feature, name)
            if 0 < dialect.capability < capability:
                raise Refusal(f"{name} needs sm_{capability} or later, and this is for sm_{dialect.capability}")
            return handler(t, *arguments, **keywords)

        del public.__wrapped__
        public.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
        public.__module__ = "baracuda.lang"
        return public

    return make
