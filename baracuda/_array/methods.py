"""The methods of ``ndarray`` that have a function of the same name, and indexing."""


class ArrayMethods:
    __slots__ = ()
