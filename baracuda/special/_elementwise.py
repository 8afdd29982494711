"""The elementwise special functions. Each is one more row of the table of operations, and a ufunc."""

from collections.abc import Callable, Sequence
from typing import Any

from baracuda._array import core
from baracuda._array.operands import common_engine
from baracuda._backends.cpu.backend import CpuBackend
from baracuda._ops.table import Op
from baracuda._routines.conversion import as_operands
from baracuda._routines.ufunc import Options, Ufunc
from baracuda.special import _twins


class SpecialUfunc(Ufunc):
    """``loops`` are in SciPy's order, which decides the dtype for operands that match none of them."""

    def __init__(
        self,
        call: str,
        meaning: str,
        family: str | None,
        cost: int,
        loops: str = "df",
        formula: Callable[..., Any] | None = None,
        vector: bool = False,
    ) -> None:
        name, nin = call[: call.index("(")], call.count(",") + 1
        header = family and f"special/{family}.h"
        twin: Any = _twins.Twin(name, nin, loops, header, formula)
        op = Op(name, twin, nin, cost, vector, header)
        super().__init__(twin, op)
        self.__module__ = "baracuda.special"
        self.__doc__ = f"{call[:-1]}, /, out=None, **options)\n\nReturn {meaning}, elementwise."
        self._needs_compiler = formula is None
        self._shortcuts = core.FRESH[op] = {}
        core.IN_PLACE[op] = {}

    def _call(self, operands: Sequence[Any], out: Any, options: Options) -> Any:
        x = operands[0]
        if type(x) is core.DeviceArray and out is None and not options and self.nin == 1:
            found = self._shortcuts.get(x._layout, core.UNSEEN).get(None)
            if found is not None:
                return core.record(found[0], (x._buffer,), (0, x._offset), ())
        if self._needs_compiler:
            operands = as_operands(*operands, *[out] * isinstance(out, core.DeviceArray))[: self.nin]
            self._check_runs(*operands, out)
        return super()._call(operands, out, options)

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        self._check_runs(a)
        super().at(a, indices, b)

    def _check_runs(self, *operands: Any) -> None:
        # Left to the flush, the error would come from a later statement.
        if self._needs_compiler and isinstance(common_engine(operands).backend, CpuBackend):
            _twins.check_compiles(self.__name__)


erf = SpecialUfunc("erf(x)", "the error function", None, 25, formula=_twins.erf, vector=True)
erfc = SpecialUfunc("erfc(x)", "``1 - erf(x)``, accurately for large ``x``", "error", 120)
erfcx = SpecialUfunc("erfcx(x)", "``exp(x**2) * erfc(x)``", "error", 80)
erfinv = SpecialUfunc("erfinv(y)", "the inverse of ``erf``", "error", 120, "fd")
erfcinv = SpecialUfunc("erfcinv(y)", "the inverse of ``erfc``", "error", 150, "fd")
ndtr = SpecialUfunc("ndtr(x)", "the standard normal distribution's mass below ``x``", "error", 120)
log_ndtr = SpecialUfunc("log_ndtr(x)", "``log(ndtr(x))``, accurately in both tails", "error", 180)
ndtri = SpecialUfunc("ndtri(p)", "the inverse of ``ndtr``", "error", 150, "fd")

gamma = SpecialUfunc("gamma(x)", "the gamma function", "gamma", 200)
gammaln = SpecialUfunc("gammaln(x)", "``log(abs(gamma(x)))``", "gamma", 150)
psi = digamma = SpecialUfunc("psi(x)", "the derivative of ``gammaln``", "gamma", 150)
beta = SpecialUfunc("beta(a, b)", "``gamma(a) * gamma(b) / gamma(a + b)``", "gamma", 500)
betaln = SpecialUfunc("betaln(a, b)", "``log(abs(beta(a, b)))``", "gamma", 450)

expit = SpecialUfunc("expit(x)", "``1 / (1 + exp(-x))``", "logistic", 25, formula=_twins.expit, vector=True)
log_expit = SpecialUfunc("log_expit(x)", "``log(expit(x))``", "logistic", 40, formula=_twins.log_expit)
logit = SpecialUfunc("logit(p)", "``log(p / (1 - p))``", "logistic", 50, formula=_twins.logit)
xlogy = SpecialUfunc("xlogy(x, y)", "``x * log(y)``, or 0 where ``x`` is", "logistic", 25, "dfDF", _twins.xlogy)
xlog1py = SpecialUfunc("xlog1py(x, y)", "``x * log1p(y)``, or 0 where ``x`` is", "logistic", 30, "dfDF", _twins.xlog1py)
entr = SpecialUfunc("entr(x)", "``-x * log(x)``, which is 0 at 0 and -inf below", "logistic", 25, "fd", _twins.entr)
rel_entr = SpecialUfunc("rel_entr(x, y)", "``x * log(x / y)``, which is 0 where ``x`` is", "entropy", 150, "fd")
kl_div = SpecialUfunc(
    "kl_div(x, y)", "``rel_entr(x, y) - x + y``, accurately where they are close", "entropy", 150, "fd"
)

j0 = SpecialUfunc("j0(x)", "the Bessel function of the first kind and order 0", "bessel", 200)
j1 = SpecialUfunc("j1(x)", "the Bessel function of the first kind and order 1", "bessel", 200)
y0 = SpecialUfunc("y0(x)", "the Bessel function of the second kind and order 0", "bessel", 200)
y1 = SpecialUfunc("y1(x)", "the Bessel function of the second kind and order 1", "bessel", 200)
i0 = SpecialUfunc("i0(x)", "the modified Bessel function of the first kind and order 0", "modified_bessel", 120)
i1 = SpecialUfunc("i1(x)", "the modified Bessel function of the first kind and order 1", "modified_bessel", 120)
i0e = SpecialUfunc("i0e(x)", "``exp(-abs(x)) * i0(x)``", "modified_bessel", 80)
i1e = SpecialUfunc("i1e(x)", "``exp(-abs(x)) * i1(x)``", "modified_bessel", 80)
k0 = SpecialUfunc("k0(x)", "the modified Bessel function of the second kind and order 0", "modified_bessel", 150)
k1 = SpecialUfunc("k1(x)", "the modified Bessel function of the second kind and order 1", "modified_bessel", 150)
k0e = SpecialUfunc("k0e(x)", "``exp(x) * k0(x)``", "modified_bessel", 120)
k1e = SpecialUfunc("k1e(x)", "``exp(x) * k1(x)``", "modified_bessel", 120)
