"""Sites whose sizes are arguments, for the statements that a loop over ``a[k:]`` records at a new size each time."""

from typing import Any

from baracuda._compiler.generic import make_terms
from baracuda._compiler.layout import Layout
from baracuda._compiler.site import Input, Kind, Site
from baracuda.dtypes import DType

_new = object.__new__


class Template:
    """All of a map or a reduction that follows from its types. ``dtypes`` are the output's and the array inputs'."""

    __slots__ = ("_detail", "_fresh", "_kind", "_op", "_reduces", "_result", "_terms", "inputs")

    def __init__(
        self,
        op: Any,
        inputs: tuple[Input, ...],
        dtypes: tuple[DType, ...],
        *,
        fresh: bool = True,
        result: DType | None = None,
        axes: tuple[int, ...] | None = None,
    ) -> None:
        """With ``axes``, it is a reduction."""
        self._reduces = axes is not None
        self._kind = Kind.REDUCE if self._reduces else Kind.MAP
        self._op = op
        self.inputs = inputs
        self._fresh = fresh
        self._result = dtypes[0] if result is None else result
        self._detail = axes
        self._terms = make_terms(self._kind, op, inputs, self._result, *dtypes)

    def site(self, out: Layout, reads: tuple[Layout, ...]) -> Site:
        """Return what ``Site(...)`` would, with its terms, and sooner. A map's ``reads`` need not be broadcast."""
        site = _new(Site)
        site.kind = self._kind
        site.op = self._op
        site.inputs = self.inputs
        site.fresh = self._fresh
        site.result = self._result
        site.detail = self._detail
        site.terms = self._terms
        site.out = out
        site.reads = reads
        site._layouts = site.direct = None
        loop = reads[0] if self._reduces else out
        site.shape = loop.shape
        site.work = loop.size
        site.engine = engine = out.engine
        if engine.vet is not None:
            engine.vet(site)
        return site
