"""``@bc.kernel``."""

import ast
import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from types import FunctionType
from typing import Annotated, Any, NamedTuple, TypeVar, overload

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import whole_number
from baracuda.errors import ArgumentError, ArgumentTypeError, LaunchError
from baracuda.lang._front import syntax
from baracuda.lang._front.interpreter import Request
from baracuda.lang._front.translate import Elsewhere, Translated, translate_kernel
from baracuda.lang._front.values import Refusal
from baracuda.lang._launching import Dimensions, Launch, Launcher, Variant, triple
from baracuda.lang._targets import compiler_for, target_of
from baracuda.lang._targets.limits import MOST_THREADS
from baracuda.lang._targets.protocol import Shape

T = TypeVar("T")
_CONSTANT = "baracuda.lang.Constant"
Constant = Annotated[T, _CONSTANT]
"""``size: Constant[int]`` makes a parameter known at compile time. The kernel is compiled anew for each value."""

_VARIANTS_KEPT = 64
_LAUNCHERS_KEPT = 256
_DEFAULT_BLOCKS = {1: (256, 1, 1), 2: (16, 16, 1), 3: (8, 8, 4)}


class Compiled(NamedTuple):
    """What ``Kernel.compile`` returns. For a GPU's architecture, ``image`` is the bytes of the machine code."""

    source: str
    image: Any


class Kernel:
    """A Python function that every thread of a grid runs. See ``kernel``."""

    __name__: str

    def __init__(
        self,
        function: Callable[..., None],
        boundscheck: bool = True,
        max_threads: int | None = None,
        min_blocks: int | None = None,
    ) -> None:
        if type(function) is not FunctionType:
            raise ArgumentTypeError(f"a kernel is made from a def or a lambda, not from {type(function).__name__}")
        if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_VARKEYWORDS):
            raise ArgumentTypeError(f"the kernel {function.__name__!r} cannot be async, or take **keywords")
        if min_blocks is not None and max_threads is None:
            raise ArgumentError("min_blocks needs max_threads, since together they limit a thread's registers")
        functools.update_wrapper(self, function, updated=())
        self._device_function = function
        self._checked = bool(boundscheck)
        self._bounds = (
            0 if max_threads is None else whole_number(max_threads, "max_threads", 1, MOST_THREADS),
            0 if min_blocks is None else whole_number(min_blocks, "min_blocks", 1),
        )
        code = function.__code__
        self._arity = -1 if code.co_kwonlyargcount else code.co_argcount
        self._variants: tuple[Variant, ...] = ()  # the latest first
        self._latest: Variant | None = None  # the first of those, if its arrays decide on its device
        self._source: str | None = None
        self._launchers: dict[Any, Launcher] = {}  # by the sizes that were given, if there were no options
        with contextlib.suppress(Refusal):  # a launch will say so
            syntax.definition_of(function)

    def __getitem__(self, sizes: tuple[Any, ...]) -> Launcher:
        """``kernel[grid, block]``, or ``kernel[grid, block, stream, shared_memory]``, where the last is in bytes."""
        if type(sizes) is not tuple or not 2 <= len(sizes) <= 4:
            raise ArgumentTypeError("write kernel[grid, block], or kernel[grid, block, stream, shared_memory]")
        if len(sizes) == 2:
            grid, block = sizes
            if not (type(grid) is int is type(block) or (_is_plain(grid) and _is_plain(block))):
                return Launcher(self, self._shape(grid, block))
            return self._launchers.get(sizes) or self._keep(sizes, Launcher(self, self._shape(grid, block)))
        return Launcher(self, self._shape(sizes[0], sizes[1], *sizes[3:]), sizes[2])

    def configure(
        self,
        grid: Dimensions,
        block: Dimensions,
        *,
        stream: Any = None,
        shared_memory: int = 0,
        cooperative: bool = False,
        cluster: Dimensions | None = None,
        device: Any = None,
    ) -> Launcher:
        """As ``kernel[grid, block]``, with the options of ``bc.cuda.Kernel.launch``.

        ``device`` is needed only if the kernel has no arrays, and is not for the default device.
        """
        return Launcher(self, self._shape(grid, block, shared_memory, cooperative, cluster), stream, device)

    def launch(self, threads: Dimensions, block: Dimensions | None = None, **options: Any) -> Launcher:
        """Choose a grid with at least this many threads along x, y and z. ``options`` are those of ``configure``.

        The last block along each axis may have more threads than were asked for, so the kernel must test its index.
        """
        if options or not ((type(threads) is int or _is_plain(threads)) and (block is None or _is_plain(block))):
            return self._covering(threads, block, options)
        key = threads, block, None
        return self._launchers.get(key) or self._keep(key, self._covering(threads, block, options))

    def _keep(self, key: Any, launcher: Launcher) -> Launcher:
        if len(self._launchers) >= _LAUNCHERS_KEPT:
            self._launchers.clear()
        self._launchers[key] = launcher
        return launcher

    def _covering(self, threads: Dimensions, block: Dimensions | None, options: dict[str, Any]) -> Launcher:
        x, y, z = triple(threads, "launch", 0)
        if block is None:
            block = _DEFAULT_BLOCKS[len(threads) if isinstance(threads, tuple | list) else 1]
            if 0 < self._bounds[0] < math.prod(block):
                block = self._bounds[0]
        width, height, depth = block = triple(block, "block", 1)
        return self.configure((-(-x // width), -(-y // height), -(-z // depth)), block, **options)

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        name = self.__name__
        raise ArgumentTypeError(f"a kernel needs a grid: write {name}.launch(n)(...) or {name}[grid, block](...)")

    @property
    def source(self) -> str:
        """The code that was generated for the latest launch, or by ``compile``."""
        if self._source is None:
            raise LaunchError(
                f"{self.__name__!r} has no source until it is launched, or given to compile() some arguments"
            )
        return self._source

    def compile(
        self, *arguments: Any, arch: str | None = None, block: Dimensions | None = None, shared_memory: int = 0
    ) -> Compiled:
        """Compile for arguments of these types, and launch nothing.

        With an ``arch`` such as "sm_90" or "gfx90a" no GPU is needed, and the arrays may be on any device, or NumPy's.
        ``block`` and ``shared_memory`` matter only if the kernel needs them as constants.
        """
        arguments = self._arrange(arguments, {})
        shape = None if block is None else self._shape(1, block, shared_memory)
        if arch is None:
            translated, engine = self._translate_for_device(arguments, shape, None)
            target = target_of(engine)
        else:
            target = compiler_for(arch)
            translated = self._translate(arguments, Request(target.dialect, self._checked, shape))
        source = target.source(translated.translation)
        self._latest, self._source = None, source
        return Compiled(source, target.compile(translated.translation, source))

    def _shape(
        self, grid: Any, block: Any, shared_memory: Any = 0, cooperative: bool = False, cluster: Any = None
    ) -> Shape:
        block = triple(block, "block", 1)
        if self._bounds[0] and math.prod(block) > self._bounds[0]:
            raise ArgumentError(f"a block of {block} has more threads than max_threads, which is {self._bounds[0]}")
        if type(shared_memory) is not int or shared_memory < 0:
            shared_memory = whole_number(shared_memory, "shared_memory", 0)
        cluster = None if cluster is None else triple(cluster, "cluster", 1)
        return tuple.__new__(Shape, (triple(grid, "grid", 0), block, shared_memory, bool(cooperative), cluster))

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._device_function, follow_wrapped=False)

    def _arrange(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Return a value for each named parameter, and then those of ``*args``."""
        try:
            bound = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise ArgumentTypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        named = self._device_function.__code__.co_argcount
        return (*bound.args[:named], *bound.kwargs.values(), *bound.args[named:])

    def _constants(self) -> frozenset[str]:
        def marked(annotation: Any) -> bool:
            if not isinstance(annotation, str):
                return _CONSTANT in getattr(annotation, "__metadata__", ())
            with contextlib.suppress(SyntaxError):  # under ``from __future__ import annotations``
                return ast.unparse(ast.parse(annotation)).partition("[")[0].rpartition(".")[2] == "Constant"
            return False

        return frozenset(name for name, each in self._device_function.__annotations__.items() if marked(each))

    def _translate(self, arguments: tuple[Any, ...], request: Request) -> Translated:
        with _counters.timed("plan", self.__name__):
            return translate_kernel(self._device_function, arguments, self._constants(), request, self._bounds)

    def _translate_for_device(
        self, arguments: tuple[Any, ...], shape: Shape | None, wanted: Engine | None
    ) -> tuple[Translated, Engine]:
        first = next((each._layout.engine for each in arguments if isinstance(each, DeviceArray)), None)
        engine, settled = wanted or first or get_engine(), wanted is not None
        while True:
            engine.check_open()
            request = Request(target_of(engine).dialect, self._checked, shape, engine, settled)
            try:
                return self._translate(arguments, request), engine
            except Elsewhere as moved:
                engine, settled = moved.engine, True

    def _launch(self, arguments: tuple[Any, ...], shape: Shape, wanted: Engine | None) -> Launch:
        for variant in self._variants:
            here = (wanted is None and variant.placed) or variant.engine is (wanted or get_engine())
            if here and (bound := variant.bind(arguments, shape)) is not None:
                if variant.source is not self._source:
                    self._prefer(variant)
                return variant.run(shape, *bound)
        variant, bound = self._specialize(arguments, shape, wanted)
        return variant.run(shape, *bound)

    def _specialize(self, arguments: tuple[Any, ...], shape: Shape, wanted: Engine | None) -> tuple[Variant, Any]:
        translated, engine = self._translate_for_device(arguments, shape, wanted)
        target, translation = target_of(engine), translated.translation
        source = target.source(translation)
        self._latest, self._source = None, source  # to be seen even if it does not compile
        image = target.compile(translation, source)
        with engine.lock:
            engine.backend.activate()
            variant = Variant(translated, source, target.load(translation, image), engine)
        if (bound := variant.bind(arguments, shape)) is None:
            raise LaunchError(f"what {self.__name__!r} takes or captures changed its type while it was being compiled")
        self._prefer(variant)
        return variant, bound

    def _prefer(self, variant: Variant) -> None:
        self._variants = (variant, *[each for each in self._variants if each is not variant])[:_VARIANTS_KEPT]
        self._latest, self._source = variant if variant.placed else None, variant.source

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"


def _is_plain(sizes: Any) -> bool:
    """Whether sizes can be a key, which a float cannot, since it would be found as the int that it equals."""
    return type(sizes) is int or (type(sizes) is tuple and {*map(type, sizes)} == {int})


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...


@overload
def kernel(
    *, boundscheck: bool = True, max_threads: int | None = None, min_blocks: int | None = None
) -> Callable[[Callable[..., None]], Kernel]: ...


def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    boundscheck: bool = True,
    max_threads: int | None = None,
    min_blocks: int | None = None,
) -> Any:
    """Make a function into a kernel, which is compiled for the types and the device of each launch's arguments.

    >>> @bc.kernel
    ... def saxpy(a, x, y):
    ...     i = bc.lang.global_index()
    ...     if i < x.size:
    ...         y[i] += a * x[i]
    >>> x, y = bc.arange(1000.0), bc.ones(1000)
    >>> launch = saxpy.launch(x.size)(2.0, x, y)

    With ``boundscheck=False`` an index out of bounds is not an error, and may corrupt memory. ``max_threads`` is the
    largest block that will be launched, and ``min_blocks`` how many of those must fit on a multiprocessor.
    """
    if function is None:
        return functools.partial(Kernel, boundscheck=boundscheck, max_threads=max_threads, min_blocks=min_blocks)
    return Kernel(function, boundscheck, max_threads, min_blocks)
