"""Statements that call libraries and the wider range of NumPy's functions, or share memory. See ``generator``."""

import math

import numpy as np

from tests.programs.expressions import Expressions

# ``a`` and ``b`` have one shape, ``m`` is a mask of it, and ``v`` is a vector as long as ``axis``.
_FUNCTIONS = [
    *["xp.flip({a}, {axis})", "xp.moveaxis({a}, {axis}, 0)", "xp.swapaxes({a}, {axis}, -1)", "xp.ravel({a})"],
    *["xp.squeeze({a})", "xp.diagonal({a}, {k})", "xp.rot90({a}, {k})", "{a}.flatten('F')", "xp.asfortranarray({a})"],
    *["xp.array_split({a}, 2, {axis})[0]", "xp.tile({a}, 2)", "xp.repeat({a}, 2, {axis})", "xp.roll({a}, {k} + 1)"],
    *["xp.tril(xp.atleast_2d({a}), {k})", "xp.triu(xp.atleast_2d({a}), -{k})", "xp.diag({v}[:50], {k})"],
    *["xp.outer({v}, {v}[:5])", "xp.add.outer({v}[:5], {v})", "xp.append({a}, {b})"],
    *["xp.pad({a}, 1)", "xp.pad({a}, ({k}, 1), 'edge')", "xp.pad({a}, 2, 'wrap')", "xp.pad({a}, {k}, 'reflect')"],
    *["xp.diff({a}, axis={axis})", "xp.clip({a}, 1, 3)", "xp.ptp({a}, {axis})", "xp.count_nonzero({a}, {axis})"],
    *["xp.floor({a})", "xp.rint({a})", "xp.square({a})", "xp.fmod({a}, 3)", "xp.divmod({a}, 3)[{k} % 2]"],
    *["({a} & {b})", "(~{a})", "({a} << {k})", "({a} >> {k})", "xp.gcd({a}, {b})", "xp.logical_xor({a}, {m})"],
    *["xp.maximum.accumulate({a}, {axis})", "xp.minimum.reduceat({a}, [0, {k}], {axis})"],
    *["xp.max({a}, {axis}, where={m}, initial=0)", "xp.nanmax({a}, {axis})", "xp.isin({a}, {v})"],
    *["xp.take({a}, [{k}, 0, -1], {axis})", "xp.searchsorted(xp.sort({v}), {a})", "xp.array_equal({a}, {b})"],
    "xp.take_along_axis({a}, xp.argsort({b}, {axis}, kind='stable'), {axis})",
    "xp.partition({v}, {k})[{k}]",
    *["xp.lexsort([{v}, {v} > 1])", "xp.digitize({a}, [0, 1, 3])", "xp.ediff1d({a})", "xp.resize({a}, (3, 5))"],
    *["xp.lib.stride_tricks.sliding_window_view({a}, 2, {axis})", "xp.unstack({a}, axis={axis})[{k}]", "({a} ** 2)"],
    *["xp.packbits({m}, {axis})", "xp.heaviside({a}, {b})", "xp.sign({a} - {b})", "xp.real({a})", "xp.round({a})"],
    *["xp.bitwise_xor.reduce({a}, {axis})", "xp.prod(xp.sign({a}), {axis})", "xp.cumprod(xp.sign({a}), {axis})"],
    *["xp.all({a} > 0, {axis}, where={m})", "xp.hstack([{v}, {v}[::-2]])", "xp.full_like({a}, {k})", "({a} / 2)"],
    *["xp.meshgrid({v}, {v}[:3])[{k} % 2]", "{a}[xp.ix_([0, -1, 0])]", "{a}[..., [{k}, 0]]", "xp.gradient({v})"],
    "xp.bincount(xp.astype({v} > 0, 'i4') + ({v} > 2), minlength=3)",
]
# The layout of these results is not promised to be NumPy's, and a later ``reshape`` would show it.
_IN_ANY_LAYOUT = [
    *["xp.stack([{a}, {b}], {axis})", "xp.delete({a}, {k}, {axis})", "xp.insert({a}, {k}, 1, {axis})"],
    *["xp.select([{m}, {a} > 1], [{a}, {b}], 1)", "xp.choose(xp.astype({m}, 'i4'), [{a}, {b}])"],
    *["xp.einsum('...i,...i->...', {a}, {b})", "xp.tensordot({a}, {v}, ({axis}, 0))", "xp.trace({a}, {k})"],
    *["xp.vecdot({a}, {b}, axis={axis})", "xp.convolve({v}, {v}[:3])", "xp.kron({v}, {v}[:2])"],
    *["xp.median({a}, {axis})", "xp.quantile({a}, 0.3, {axis}, method='lower')", "xp.block([{v}, {v}[:1]])"],
]
# Their lengths depend on the data.
_OF_ANY_LENGTH = ["xp.unique({a})", "xp.nonzero({m})[-1]", "xp.argwhere({m})", "xp.compress({v} > 0, {a}, {axis})"]
_OF_ANY_LENGTH += ["xp.extract({m}, {a})", "xp.intersect1d({a}, {a} * {k})", "xp.unique({a}, return_counts=True)[1]"]
# ``a`` holds NaNs or infinities, which no named array may, since they would spread and hide other differences.
_OF_NON_FINITE = [
    *["xp.max({a}, {axis})", "xp.argmax({a}, {axis})", "xp.argmin({a})", "xp.minimum({a}, {b})", "xp.fmin({a}, 1)"],
    *["xp.sort({a}, {axis})", "xp.argsort({a}, {axis}, kind='stable')", "xp.unique({a})", "xp.nan_to_num({a})"],
    *["xp.minimum.accumulate({a}, {axis})", "xp.fmax.reduce({a}, {axis})", "({a} * 0)", "({a} - {b})", "({a} // 2)"],
    *["({a} % 3)", "xp.sign({a})", "xp.clip({a}, 1, 3)", "xp.any({a}, {axis})", "xp.where({a} >= {b}, 1, 2)"],
    *["{a}[~({a} < 1)]", "xp.searchsorted(xp.sort({v}), {a})", "xp.isclose({a}, {b})", "xp.isin({a}, {v})"],
]
# ``z`` is complex, and its parts are small whole numbers.
_OF_COMPLEX = ["({z} * xp.conj({z}[::-1]))", "xp.sum({z}, {axis})", "xp.cumsum({z}, {axis})", "xp.sort({z}, {axis})"]
_OF_COMPLEX += [
    "({z}[{m}] ** 2 + 1j)",
    "xp.where({m}, {z}, {a}).imag",
    "xp.roll({z}.T, 1, 0)",
    "xp.argmax({z}, {axis})",
]
# ``t`` is the target, whose dtype the values have.
_WRITES = ["xp.copyto({t}, {a}, where={m})", "xp.putmask({t}, {m}, {a})", "xp.add({a}, {b}, out={t}, where={m})"]
_WRITES += ["{t}.sort({axis})", "{t}.fill({k})", "xp.fill_diagonal({t}, {k})", "xp.put({t}, [{k}, -1], [1, 0])"]
_WRITES += ["{t}.flat[{k}::2] = 1", "xp.clip({a}, 1, 3, out={t})", "xp.maximum.accumulate({a}, {axis}, out={t})"]
_WRITES += ["xp.put_along_axis({t}, xp.argmax({b}, {axis}, keepdims=True), {k}, {axis})"]
_WRITES += ["xp.maximum.at({t}, [0, {k}, 0], 1)"]
_MAX_ORDER = 40


def writable(array):
    return isinstance(array, np.ndarray) and array.flags.writeable


def has_axes(array):
    return array.ndim > 0


def _suits_blas(array):
    return array.dtype.char in "fd"


class _Operands(dict):
    """Writes each operand of a template when it is first named."""

    def __init__(self, writer, shape, convert):
        super().__init__(axis=writer.rng.randrange(len(shape)), k=writer.rng.randrange(3))
        self._writer, self._shape, self._convert = writer, shape, convert

    def __missing__(self, key):
        shape = (self._shape[self["axis"]],) if key == "v" else self._shape
        self[key] = self._writer.mask(shape) if key == "m" else self._convert(self._writer.full(shape, 1))
        return self[key]


class Calls(Expressions):
    """Part of the writer, which supplies ``bind``, ``part`` and the like."""

    def filled(self, templates, shape, convert=str, **given):
        operands = _Operands(self, shape, convert)
        operands.update(given)
        return self.rng.choice(templates).format_map(operands)

    def some_shape(self):
        return self.model.names[self.name(has_axes)].shape

    def cast(self, source, dtype):
        dtype = np.dtype(dtype)
        source = self.suited(source, dtype)
        return source if self.model.evaluate(source).dtype == dtype else f"xp.astype({source}, {dtype.name!r})"

    def function(self):
        if self.chance(0.75):
            return self.bind(self.filled(_FUNCTIONS, self.some_shape()))
        return self.bind(f"xp.ascontiguousarray({self.filled(_IN_ANY_LAYOUT, self.some_shape())})")

    def search(self):
        return f"read({self.filled(_OF_ANY_LENGTH, self.some_shape())})"

    def non_finite(self):
        dtype = self.rng.choice([each for each in self.palette if each[0] == "f"])

        def spoiled(source):
            value, mask = self.rng.choice(["xp.nan", "xp.nan", "xp.inf", "-xp.inf"]), self.mask(self.shape_of(source))
            return f"xp.where({mask}, {value}, {self.cast(source, dtype)})"

        return f"read({self.filled(_OF_NON_FINITE, self.some_shape(), spoiled)})"

    def of_complex(self):
        shape, dtype = self.some_shape(), self.float_dtype()
        re, im = (f"xp.rint(xp.clip({self.real(shape, dtype)}, -5, 5))" for _ in range(2))
        return f"read({self.filled(_OF_COMPLEX, shape, z=f'({re} + 1j * {im})')})"

    def of_nothing(self):
        """A function of arrays with no elements."""
        shape = self.some_shape()
        key = f"[{':, ' * self.rng.randrange(len(shape))}:0]"
        operands = {name: f"{self.full(shape, 1)}{key}" for name in "ab"} | {"m": f"{self.mask(shape)}{key}"}
        operands["v"] = f"{self.full(shape[:1], 0)}[:0]"
        templates = [each for each in _FUNCTIONS + _IN_ANY_LAYOUT + _OF_ANY_LENGTH if "median" not in each]  # it warns
        return f"read({self.filled(templates, shape, **operands)})"

    def write_by_function(self):
        source, array = self.part()
        # NumPy's own results are not always defined where these overlap their target.
        given = {"t": source, "m": f"{self.mask(array.shape)}.copy()"}
        return self.filled(_WRITES, array.shape, lambda each: f"{self.cast(each, array.dtype)}.copy()", **given)

    def refused(self):
        """A statement that raises must change nothing."""
        name, array = self.target(has_axes)
        beyond = f"xp.arange(3) * {len(array)}"
        options = [("IndexError", f"{name}[{beyond}] = 1"), ("IndexError", f"read({name}[{beyond}])")]
        options += [("ValueError", f"{name}[...] = xp.ones({array.shape[-1] + 1}, {array.dtype.name!r})")]
        return "with raises({}):\n    {}".format(*self.rng.choice(options))

    # Libraries

    def real(self, shape, dtype):
        return self.cast(self.full(shape, self.rng.randint(0, 1)), dtype)

    def side(self):
        return min(self.rng.choice(self.lengths), _MAX_ORDER)

    def matrix_shape(self):
        shape = (*self.some_shape(), self.side())[:2]
        return shape if math.prod(shape) <= self.max_size else (shape[0], 2)

    def float_dtype(self):
        return self.rng.choice([each for each in self.dtypes if each in ("f4", "f8")])

    def result(self, call, whole):
        """Name a library's result, or if an exact program could not go on with it, read it after something else."""
        call = f"xp.ascontiguousarray({call})"
        value = self.model.evaluate(call)
        if value.dtype.kind != "c" and (whole or not self.model.exact):
            return self.bind(call)
        between = self.rng.choice([self.assign, self.update, self.read])()
        return f"r = {call}\n{between}\nread({self.rng.choice(['r', 'r + 1', 'r.real[::-1]'])})\ndel r"

    def blas(self):
        dtype, (m, k), n = self.float_dtype(), self.matrix_shape(), self.side()
        a = self.real((m, k), dtype)
        options = [f"gemm(2, {a}, {self.real((k, n), dtype)})", f"gemv(1, {a}, {self.real((k,), dtype)})"]
        options += [f"syrk(1, {a}[:{_MAX_ORDER}])", f"dot({a}[0], {a}[-1])"]
        return self.result(f"xp.blas.{self.rng.choice(options)}", whole=True)

    def blas_in_place(self):
        """The operands are often views of the target."""
        name, array = self.target(lambda array: _suits_blas(array) and array.ndim in (1, 2))
        target = name if self.chance(0.5) else f"{name}[{self.key(array.shape)}]"
        shape, dtype, k = self.shape_of(target), array.dtype, self.side()
        if len(shape) == 1 and self.chance(0.5):
            return f"xp.blas.axpy(2, {self.real(shape, dtype)}, {target})"
        if len(shape) not in (1, 2) or max(shape) * k > 4 * self.max_size:
            raise ValueError("not a small matrix")
        a, b = self.real((shape[0], k), dtype), self.real((k, *shape[1:]), dtype)
        options = [f"matmul({a}, {b}", f"blas.{'gemv' if len(shape) == 1 else 'gemm'}(1, {a}, {b}, 1, {target}"]
        if len(shape) == 2:
            options.append(f"blas.ger(1, {a}[:, 0], {b}[0], {target}")
        return f"xp.{self.rng.choice(options)}, out={target})"

    def transform(self):
        shape = self.some_shape()
        x, axis = self.real(shape, self.float_dtype()), self.rng.randrange(len(shape))
        if self.chance(0.3) and np.abs(self.model.evaluate(x)).max() < 1000:
            there_and_back = f"xp.fft.irfft(xp.fft.rfft({x}, axis={axis}), {shape[axis]}, axis={axis})"
            return self.result(f"xp.rint({there_and_back})", whole=not np.any(self.model.evaluate(x) % 1))
        options = [f"fft({x}, axis={axis})", f"ifft({x} + 1j, axis={axis})", f"rfft({x}, axis={axis})", f"fft2({x})"]
        return self.result(f"xp.fft.{self.rng.choice([*options, f'irfft({x}, axis={axis})'])}", whole=False)

    def solve(self):
        dtype, n = self.float_dtype(), self.side()
        a, b = self.real((n, n), dtype), self.real(self.rng.choice([(n,), (n, 3)]), dtype)
        # The diagonal dominates, so the matrix is well conditioned, and either of its triangles positive definite.
        tame = f"(xp.clip({a}, -1, 1) + {2 * n} * xp.eye({n}, dtype={dtype!r}))"
        options = [f"linalg.solve({tame}, {b})", *(f"linalg.{name}({tame})" for name in ("inv", "cholesky"))]
        options += [f"linalg.{name}({a})" for name in ("eigvalsh", "svdvals", "norm")]
        options.append(f"blas.trsm(1, {tame}, {a}, lower={self.chance(0.5)})")
        return self.result(f"xp.{self.rng.choice(options)}", whole=False)

    def sparse(self):
        dtype, shape = self.float_dtype(), self.matrix_shape()
        dense = f"xp.where({self.mask(shape)}, {self.real(shape, dtype)}, 0)"
        matrix = f"xp.sparse.{self.rng.choice(['csr', 'csr', 'csc', 'coo'])}_array({dense})"
        if self.chance(0.3):
            matrix, shape = f"{matrix}.T", shape[::-1]
        other = self.real((shape[1], *self.rng.choice([(), (3,)])), dtype)
        return self.result(f"xp.sparse.matmul({matrix}, {other})", whole=True)

    def draw(self):
        shape = self.some_shape()
        options = [(f"integers(0, 5, {shape})", True), (f"permutation({shape[0]})", True)]
        options += [(f"random({shape}, 'f4')", False), (f"standard_normal({shape}, 'f4')", False)]
        call, whole = self.rng.choice(options)
        source = f"xp.random.default_rng({self.number()}).{call}"
        return self.result(f"({source} + {self.value(self.shape_of(source), 0)})", whole)

    def python_ufunc(self):
        shape, dtype = self.some_shape(), self.rng.choice(["f4", "i4"])
        return self.result(f"reduce_by({self.real(shape, dtype)}, {self.real(shape, dtype)})", whole=True)

    def python_kernel(self):
        name, array = self.target(lambda array: array.ndim and array.dtype == "f4")
        target = f"{name}[{', '.join([*map(self.position, array.shape[:-1]), self.key(array.shape[-1:])])}]"
        if len(shape := self.shape_of(target)) != 1:
            raise ValueError("not a vector")
        return f"add_twice({self.real(shape, 'f4')}.copy(), {target})"

    def rounded(self):
        """Fused work whose last bits an exact program could not go on with."""
        shape = self.some_shape()
        x = f"({self.real(shape, self.float_dtype())} / 3)"
        x, total = (f"{x}[{self.mask(shape)}]", "sum") if self.chance(0.3) else (x, "mean")
        call = self.rng.choice(["sin({})", "exp(-abs({}))", "log1p(abs({}))", "arctan({})", "hypot({}, 2)"])
        source = f"(xp.{call.format(x)} * 0.7 + 0.1)"
        return f"read({self.rng.choice([source, f'xp.{total}({source}, axis=-1)'])})"

    # Another library

    def consumer(self):
        return self.rng.choice(self.model.consumers)

    def export(self):
        """A consumer takes some memory, and keeps it while the program goes on."""
        return f"{self.new_name('c')} = consume({self.part()[0]}, by_interface={self.chance(0.4)})"

    def use_export(self):
        name = self.consumer()
        options = [f"read({name}.get())", f"{name}.set({self.number()})", f"{name}.set({name}.get()[..., ::-1].copy())"]
        return self.rng.choice(options)

    def end_export(self):
        return f"read({self.consumer()}.get())\ndel {self.consumer()}"

    def import_back(self):
        if self.model.consumers and self.chance(0.6):
            return self.bind(f"adopt({self.consumer()})")
        return self.bind(f"share({self.part()[0]})")

    def write_from_outside(self):
        return f"consume({self.part()[0]}).set({self.number()})"
