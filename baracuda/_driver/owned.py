"""One raw handle of the driver's, with what destroys it and what it depends on."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from baracuda._interrupts import rerunnable

if TYPE_CHECKING:
    from baracuda._driver.device import Context


class Owned:
    """Has ``destroy(handle)`` called, at the device's next use, once nothing refers to this object.

    With no ``destroy`` the handle is someone else's. ``keeps`` outlive the handle, so none of them may refer back to
    this object. With ``wait``, the device is idle first. Nothing is destroyed at exit, after a fork or after a reset.
    """

    # Not an attribute: the collector finalizes all that a dead cycle refers to, in no set order.
    _endings: ClassVar[dict[int, tuple["Context", Callable[[], None], list[object]]]] = {}

    def __init__(
        self,
        context: "Context",
        handle: Any,
        destroy: Callable[[Any], Any] | None = None,
        *keeps: object,
        wait: bool = False,
    ) -> None:
        self.context = context
        self.handle = handle
        kept = list(keeps)
        self._endings[id(self)] = (context, partial(_end, context, handle, destroy, wait, kept), kept)

    @property
    def raw(self) -> int:
        return int(self.handle)

    @property
    def kept(self) -> list[Any]:
        return self._endings[id(self)][2]

    def keep(self, *others: object) -> None:
        """Have these outlive the handle too."""
        self.kept.extend(others)

    @classmethod
    def end_all(cls, context: "Context") -> None:
        """Have every handle of a context destroyed, in use or not, the newest first."""
        for key, (home, *_) in reversed(cls._endings.copy().items()):
            if home is context and (ending := cls._endings.pop(key, None)):
                context.chores.append(ending[1])

    @rerunnable
    def __del__(self) -> None:
        key = id(self)
        if ending := self._endings.get(key):
            del self._endings[key]
            ending[0].chores.append(ending[1])


def _end(context: "Context", handle: Any, destroy: Callable[[Any], Any] | None, wait: bool, kept: list[object]) -> None:
    # Failures are not raised: this runs inside some unrelated call, and a faulted context fails that call by itself.
    if wait:
        context.cuda.cuCtxSynchronize()
    if destroy is not None:
        destroy(handle)
    kept.clear()
    context.bind()  # a finalizer of what was kept may be another library's code
