"""One object for each of NumPy's ufuncs, and their other names."""

from typing import TYPE_CHECKING

import numpy as np

from baracuda._ops.table import OPS
from baracuda._routines.ufunc import BinaryUfunc, Ufunc, UnaryUfunc

ufunc = Ufunc

add = BinaryUfunc(np.add)
subtract = BinaryUfunc(np.subtract)
multiply = BinaryUfunc(np.multiply)
divide = BinaryUfunc(np.divide)
floor_divide = BinaryUfunc(np.floor_divide)
remainder = BinaryUfunc(np.remainder)
fmod = BinaryUfunc(np.fmod)
negative = UnaryUfunc(np.negative)
positive = UnaryUfunc(np.positive)
conjugate = UnaryUfunc(np.conjugate)
absolute = UnaryUfunc(np.absolute)
fabs = UnaryUfunc(np.fabs)
sign = UnaryUfunc(np.sign)
heaviside = BinaryUfunc(np.heaviside)
square = UnaryUfunc(np.square)
reciprocal = UnaryUfunc(np.reciprocal)
sqrt = UnaryUfunc(np.sqrt)
gcd = BinaryUfunc(np.gcd)
lcm = BinaryUfunc(np.lcm)
equal = BinaryUfunc(np.equal)
not_equal = BinaryUfunc(np.not_equal)
less = BinaryUfunc(np.less)
less_equal = BinaryUfunc(np.less_equal)
greater = BinaryUfunc(np.greater)
greater_equal = BinaryUfunc(np.greater_equal)
maximum = BinaryUfunc(np.maximum)
minimum = BinaryUfunc(np.minimum)
fmax = BinaryUfunc(np.fmax)
fmin = BinaryUfunc(np.fmin)
logical_and = BinaryUfunc(np.logical_and)
logical_or = BinaryUfunc(np.logical_or)
logical_xor = BinaryUfunc(np.logical_xor)
logical_not = UnaryUfunc(np.logical_not)
bitwise_and = BinaryUfunc(np.bitwise_and)
bitwise_or = BinaryUfunc(np.bitwise_or)
bitwise_xor = BinaryUfunc(np.bitwise_xor)
invert = UnaryUfunc(np.invert)
left_shift = BinaryUfunc(np.left_shift)
right_shift = BinaryUfunc(np.right_shift)
bitwise_count = UnaryUfunc(np.bitwise_count)
isnan = UnaryUfunc(np.isnan)
isinf = UnaryUfunc(np.isinf)
isfinite = UnaryUfunc(np.isfinite)
signbit = UnaryUfunc(np.signbit)
copysign = BinaryUfunc(np.copysign)
rint = UnaryUfunc(np.rint)
floor = UnaryUfunc(np.floor)
ceil = UnaryUfunc(np.ceil)
trunc = UnaryUfunc(np.trunc)
nextafter = BinaryUfunc(np.nextafter)
spacing = UnaryUfunc(np.spacing)
ldexp = BinaryUfunc(np.ldexp)
power = BinaryUfunc(np.power)
float_power = BinaryUfunc(np.float_power)
cbrt = UnaryUfunc(np.cbrt)
hypot = BinaryUfunc(np.hypot)
exp = UnaryUfunc(np.exp)
exp2 = UnaryUfunc(np.exp2)
expm1 = UnaryUfunc(np.expm1)
log = UnaryUfunc(np.log)
log2 = UnaryUfunc(np.log2)
log10 = UnaryUfunc(np.log10)
log1p = UnaryUfunc(np.log1p)
logaddexp = BinaryUfunc(np.logaddexp)
logaddexp2 = BinaryUfunc(np.logaddexp2)
sin = UnaryUfunc(np.sin)
cos = UnaryUfunc(np.cos)
tan = UnaryUfunc(np.tan)
arcsin = UnaryUfunc(np.arcsin)
arccos = UnaryUfunc(np.arccos)
arctan = UnaryUfunc(np.arctan)
arctan2 = BinaryUfunc(np.arctan2)
sinh = UnaryUfunc(np.sinh)
cosh = UnaryUfunc(np.cosh)
tanh = UnaryUfunc(np.tanh)
arcsinh = UnaryUfunc(np.arcsinh)
arccosh = UnaryUfunc(np.arccosh)
arctanh = UnaryUfunc(np.arctanh)
deg2rad = UnaryUfunc(np.deg2rad)
radians = UnaryUfunc(np.radians)
rad2deg = UnaryUfunc(np.rad2deg)
degrees = UnaryUfunc(np.degrees)

divmod = Ufunc(np.divmod, OPS["floor_divide"], OPS["remainder"])
modf = Ufunc(np.modf, OPS["modf_fraction"], OPS["modf_whole"])
frexp = Ufunc(np.frexp, OPS["frexp_mantissa"], OPS["frexp_exponent"])

abs = absolute
acos = arccos
acosh = arccosh
asin = arcsin
asinh = arcsinh
atan = arctan
atan2 = arctan2
atanh = arctanh
bitwise_invert = invert
bitwise_left_shift = left_shift
bitwise_not = invert
bitwise_right_shift = right_shift
conj = conjugate
mod = remainder
pow = power
true_divide = divide

if not TYPE_CHECKING:  # a type checker sees the names above without it
    __all__ = ["ufunc", *[name for name, each in vars().items() if isinstance(each, Ufunc)]]
