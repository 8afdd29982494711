"""The compiled code that a back end keeps loaded."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

_Key = TypeVar("_Key")
_Code = TypeVar("_Code")


class Loaded(dict[_Key, _Code]):
    """The ``most`` that were asked for last, from the oldest. Threads may race here, and at worst load one twice.

    Code that leaves is unloaded only when its last reference goes.
    """

    def __init__(self, most: int) -> None:
        self.most = most

    def fetch(self, keys: Sequence[_Key], load: Callable[[list[_Key]], Iterable[_Code]]) -> list[_Code]:
        """Return the code for each key. ``load`` gives it for all that are missing, so that they compile together."""
        found = {key: code for key in keys if (code := self.get(key)) is not None}
        if missing := [key for key in dict.fromkeys(keys) if key not in found]:
            found.update(zip(missing, load(missing), strict=True))
        for key, code in found.items():
            self.pop(key, None)
            self[key] = code
        if len(self) > self.most:
            for oldest in list(self)[: -self.most]:
                self.pop(oldest, None)
        return [found[key] for key in keys]
