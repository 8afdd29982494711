"""The protocols by which other libraries take an array."""


class ExchangeMethods:
    __slots__ = ()
