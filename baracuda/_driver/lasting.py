"""Keeping alive the loaded code and the libraries' plans that a graph's nodes point into."""

import weakref


class Lasting:
    """One context's objects of that kind.

    A launch does not say which of them it uses. So a graph keeps all that exist at any time while it is being built,
    which the caches' bounds keep few.
    """

    def __init__(self) -> None:
        self._alive: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
        self._keepers: list[dict[int, object]] = []

    def add(self, thing: object) -> None:
        self._alive[id(thing)] = thing
        for kept in self._keepers.copy():
            kept[id(thing)] = thing

    def begin_keeping(self, kept: dict[int, object]) -> None:
        """Put them all in ``kept``, by their ids, and those that are made from now on too."""
        self._keepers.append(kept)
        for reference in self._alive.valuerefs():
            if (thing := reference()) is not None:
                kept[id(thing)] = thing

    def end_keeping(self) -> None:
        self._keepers.pop()
