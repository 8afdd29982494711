// The ufuncs that are formulas of other rows of the operation table. Each line here is the whole of one.
//
// Its name is NumPy's, whose ufunc gives it its loops. The formula is calls of the rows in prelude.h and of those above
// it, on the operands `x` and `y`, which have one type, and on numbers written as `cast<T>(0.5)`. Each call rounds.
//
// prelude.h includes this file for real numbers, and complex.h for complex ones. baracuda/_ops/composed.py reads it
// for the table's row and for WGSL.

BC_COMPOSED(square, multiply(x, x))
BC_COMPOSED(fabs, absolute(x))
BC_COMPOSED(radians, deg2rad(x))
BC_COMPOSED(degrees, rad2deg(x))
