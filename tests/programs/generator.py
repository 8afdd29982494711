"""Random programs over a pool of named arrays, aimed at aliasing and liveness."""

import math
import random
import textwrap
from typing import NamedTuple

import numpy as np

from tests.programs.calls import Calls, has_axes, writable
from tests.programs.expressions import DTYPES
from tests.programs.model import INVALID, Model

# Either side of the 32 elements up to which a reduction counts as short.
_LENGTHS = [1, 2, 3, 3, 4, 5, 7, 8, 16, 31, 32, 33, 40, 64, 130, 300]
_LARGE_LENGTHS = [2, 3, 8, 32, 33, 100, 257, 512, 1025, 4096, 20011, 70000]
_MAX_NAMES = 9


class Program(NamedTuple):
    statements: tuple[str, ...]
    exact: bool  # whether its data are whole numbers, whose sums do not depend on their order


def generate(seeds, exact, large=False, long_loops=True, palette=DTYPES, libraries=False):
    """Return a program with a statement for each seed but the first, which chooses its inputs.

    Its inputs and casts have the dtypes of ``palette``. With ``libraries``, it may call a vendor's.
    """
    writer = _Writer(Model(exact), seeds[0], large, long_loops, palette, _ANYWHERE | (_LIBRARIES if libraries else {}))
    for seed in seeds[1:]:
        writer.rng = random.Random(seed)
        writer.add(writer.anywhere | _OUTSIDE_LOOPS | (_WHILE_EXPORTED if writer.model.consumers else {}))
    names = [*writer.model.arrays, *(f"{name}.get()" for name in writer.model.consumers)]
    writer.rng.shuffle(names)
    ending = [f"read({name})" + (f"; read(strides({name}))" if name in writer.model.arrays else "") for name in names]
    return Program((*writer.model.statements, *ending), exact)


def _base(array):
    return array if array.base is None else array.base


class _Writer(Calls):
    """Each method named in the tables below returns a statement, which the model may still refuse."""

    def __init__(self, model, seed, large, long_loops, palette, anywhere):
        super().__init__(model, palette)
        self.anywhere = anywhere
        self.rng = random.Random(seed)
        self.large = large
        self.long_loops = long_loops
        self.max_size = 400_000 if large else 3000
        self.lengths = self.rng.sample(_LARGE_LENGTHS if large else _LENGTHS, 3)
        floats = [each for each in ("f4", "f8") if each in palette]
        self.dtypes = [self.rng.choice(palette if model.exact else floats), "f4", self.rng.choice(palette)]
        self.count = 0
        for _ in range(3):
            self.add({"upload": 1})

    def add(self, weights):
        if len(self.model.arrays) > _MAX_NAMES and not self.in_loop:
            self.model.accept(self.delete())
        for _ in range(8):
            write = getattr(self, self.weighted(weights))
            try:
                statement = write()
            except INVALID:
                continue
            if self.model.accept(statement):
                return

    def new_name(self, letter="v"):
        self.count += 1
        return f"{letter}{self.count}"

    def bind(self, source):
        if np.size(self.model.evaluate(source)) > self.max_size:
            raise ValueError("too large")
        return f"{self.new_name()} = {source}"

    def shape(self):
        if self.model.arrays and self.chance(0.7):
            return self.model.names[self.name()].shape
        shape = tuple(self.rng.choices(self.lengths, k=self.rng.choice([1, 2, 2, 2, 3])))
        while len(shape) > 1 and math.prod(shape) > self.max_size:
            shape = shape[1:]
        return shape

    def target(self, suits=lambda array: True):
        """Return the name of an array that can be written to, and the array."""
        name = self.name(lambda array: writable(array) and suits(array))
        return name, self.model.names[name]

    def part(self):
        """Return all or some of a writable array, as source and as a value."""
        name, array = self.target()
        if array.ndim > 1 and self.chance(0.15):
            name, array = f"{name}.T", array.T
        source = f"{name}[{'...' if self.chance(0.25) else self.key(array.shape)}]"
        return source, self.model.evaluate(source)

    # New names

    def upload(self):
        arguments = f"{self.rng.randrange(100)}, {self.shape()}, {self.rng.choice(self.dtypes)!r}"
        return self.bind(f"xp.asarray(data({arguments}{'' if self.model.exact else ', False'}))")

    def create(self):
        shape, dtype = self.shape(), self.rng.choice(self.dtypes)
        if self.chance(0.3):
            return self.bind(f"xp.astype(xp.arange({math.prod(shape)}) % 9, {dtype!r}).reshape({shape})")
        return self.bind(f"xp.{self.rng.choice(['zeros', 'ones'])}({shape}, {dtype!r})")

    def fill_empty(self):
        shape, dtype, name = self.shape(), np.dtype(self.rng.choice(self.dtypes)), self.new_name()
        axis = self.rng.choice(range(len(shape)))
        cut = self.rng.randint(0, shape[axis])
        lines = []
        for piece in self.rng.choice([[f":{cut}", f"{cut}:"], ["::2", "1::2"], ["0", "1:-1", "-1"], [":"]]):
            key = ":, " * axis + piece
            value = self.suited(self.value(self.shape_of(f"xp.empty({shape})[{key}]")), dtype)
            lines.append(f"{name}[{key}] = {value}")
        if self.chance(0.2):
            lines.append(self.read())
        self.rng.shuffle(lines)
        return "\n".join([f"{name} = xp.empty({shape}, {dtype.name!r})", *lines])

    def view(self):
        name = self.name(has_axes)
        shape = self.model.names[name].shape
        size = math.prod(shape)
        factor = self.rng.choice([n for n in (1, 2, 3, 4, 8, *shape) if size % n == 0])
        options = [
            *[f"{name}[{self.key(shape)}]"] * 4,
            f"{name}.transpose({tuple(self.rng.sample(range(len(shape)), len(shape)))})",
            f"{name}.T",
            f"{name}.reshape({self.rng.choice([(-1,), (factor, -1), (-1, factor)])})",
            f"xp.broadcast_to({name}, {(self.rng.choice(self.lengths), *shape[:2])})",
            f"{name}[{', '.join(map(self.position, shape))}]",
        ]
        return self.bind(self.rng.choice(options))

    def compute(self):
        return self.bind(self.value(self.shape(), self.rng.randint(1, 3)))

    def compare(self):
        return self.bind(self.mask(self.shape()))

    def reduce(self):
        return self.bind(self.reduction(self.full(self.shape(), self.rng.randint(0, 2))))

    def normalize(self):
        name = self.name(has_axes)
        centred, axis = self.new_name(), self.rng.choice([-1, -1, 0])
        total = f"xp.sum(abs({centred}), axis={axis}, keepdims=True)"
        return (
            f"{centred} = {name} - xp.max({name}, axis={axis}, keepdims=True)\n"
            f"{self.new_name()} = {centred} {'+' if self.model.exact else '/'} ({total} + 1)"
        )

    def along_axis(self):
        shape = self.shape()
        call = self.rng.choice(["cumsum({}, {})"] * 2 + ["sort({}, {})", "argsort({}, {}, kind='stable')"])
        return self.bind("xp." + call.format(self.full(shape, 1), self.rng.choice(range(len(shape)))))

    def join(self):
        shape = self.shape()
        parts = ", ".join(self.full(shape, self.rng.randint(0, 1)) for _ in range(self.rng.randint(2, 3)))
        return self.bind(f"xp.concatenate([{parts}], {self.rng.choice(range(len(shape)))})")

    def surround(self):
        """Join thin slices to the ends of an array, and use the result."""
        name = self.name(lambda array: array.ndim and max(array.shape) > 7)
        shape = self.model.names[name].shape
        axis = shape.index(max(shape))
        before, after, most = (f"[{':, ' * axis}{key}]" for key in ("-1:", self.rng.choice([":1", "2:0:-1"]), "1:"))
        parts = [f"{name}{before}", self.full(shape, 1), f"{self.full(shape, 1)}{after}"][self.rng.choice([0, 0, 1]) :]
        joined = f"xp.concatenate([{', '.join(parts)}], {axis})"
        return self.bind(self.rng.choice([joined, f"abs({joined}{most})", self.reduction(joined)]))

    def multiply(self):
        rows, inner = self.model.names[self.name(lambda array: array.ndim == 2)].shape
        columns = self.rng.choice([(), (min(rows, 300),), (3,)])
        if inner * math.prod(columns) > self.max_size:
            raise ValueError("too large")
        return self.bind(f"xp.matmul({self.full((rows, inner), 1)}, {self.full((inner, *columns), 1)})")

    def integer_key(self, shape):
        axis = self.rng.randrange(len(shape))
        index = self.index(shape[axis], self.rng.choice([2, shape[axis], min(self.lengths)]))
        if axis + 1 < len(shape) and self.chance(0.3):
            index += f", xp.arange({len(self.model.evaluate(index))}) % {shape[axis + 1]}"
        return ":, " * axis + index

    def gather(self):
        source = self.full(self.model.names[self.name(has_axes)].shape, self.rng.randint(0, 1))
        return self.bind(f"{source}[{self.integer_key(self.shape_of(source))}]")

    def select(self):
        shape = self.model.names[self.name(has_axes)].shape
        source = f"{self.full(shape, 1)}[{self.mask(shape[: self.rng.choice([1, len(shape)])])}]"
        # Only in an exact program does the model know the length.
        return self.bind(source) if self.model.exact and not self.in_loop else f"read({source})"

    def reinterpret(self):
        name = self.name(lambda array: array.ndim and array.dtype.kind in "iuf")
        dtype = self.model.names[name].dtype
        if dtype.kind != "f":
            others = [each for each in self.palette if each[0] in "iu"]
            # The model checks alignment after a statement, and so would see only a loop's last round.
            others = [each for each in others if not self.in_loop or int(each[1]) <= dtype.itemsize]
            return self.bind(f"{name}.view({self.rng.choice(others)!r})")
        # Complex arrays get no name, since most expressions are not defined for them.
        a, b = self.new_name(), self.new_name()
        wide = "c16" if dtype.itemsize == 8 else "c8"
        shape = self.model.names[name].shape
        made = f"xp.astype({self.full(shape, 1)}, {wide!r}) + xp.astype({name}, {wide!r}) * 1j"
        if dtype.itemsize > 2 and self.chance(0.3):
            made = f"xp.copy({name}).reshape(-1).view({wide!r})"
        lines = [f"z = {made}", f"{a}, {b} = z.real, z.imag"]
        lines += self.rng.sample(
            [f"{a}[...] = {b}", f"z += {a}", "z[...] = z[::-1]", "z[1:] = z[:-1] + 1", f"{b} -= {a}[::-1]", "read(z)"],
            self.rng.randint(0, 3),
        )
        return "\n".join([*lines, "del z"])

    def repeat(self):
        """The same expression twice, perhaps with a write between or after."""
        name = self.name(has_axes)
        shape = self.model.names[name].shape
        source = self.rng.choice(["abs({0})", "({0} + {1})", "xp.maximum({0}, {1})", "xp.copy({0})", "(-{0})"])
        source = source.format(name, self.fitted(self.name(), shape))
        source = self.reduction(source) if self.chance(0.4) else source
        first, second = self.new_name(), self.new_name()
        between = self.rng.choice(["pass", "pass", self.assign(), self.update(), f"{first} += 1"])
        after = self.rng.choice(["pass", f"del {first}", f"{second} += {first}", f"{second} = {second} + {first}"])
        return f"{first} = {source}\n{between}\n{second} = {source}\n{after}"

    def fill_some(self):
        """Only the filled part of an empty array gets a name."""
        shape, dtype = self.shape(), np.dtype(self.rng.choice(self.dtypes))
        key = self.rng.choice([self.key(shape), ", ".join(["1:-1"] * len(shape)) or "...", "1:"])
        value = self.suited(self.value(self.shape_of(f"xp.empty({shape})[{key}]")), dtype)
        name = self.new_name()
        return f"{name} = xp.empty({shape}, {dtype.name!r})[{key}]\n{name}[...] = {value}"

    # Writes

    def assign(self):
        source, array = self.part()
        if self.chance(0.15):
            return f"{source} = {self.number()}"
        return f"{source} = {self.suited(self.value(array.shape, self.rng.randint(0, 2)), array.dtype)}"

    def update(self):
        source, array = self.part() if self.chance(0.6) else self.target()
        value = self.suited(self.value(array.shape, self.rng.randint(0, 2)), array.dtype)
        operator = "^=" if array.dtype.kind == "b" else self.rng.choice(["+=", "-=", "+=" if self.in_loop else "*="])
        return f"{source} {operator} {self.number() if self.chance(0.2) else value}"

    def write_out(self):
        source, array = self.part()
        a, b = (self.suited(self.value(array.shape, self.rng.randint(0, 1)), array.dtype) for _ in range(2))
        return f"xp.{self.rng.choice(['add', 'subtract', 'multiply', 'maximum'])}({a}, {b}, out={source})"

    def stencil(self):
        name, array = self.target(lambda array: array.ndim and min(array.shape) > 2)
        other = self.name(lambda each: each.shape == array.shape)
        inner = ["1:-1"] * array.ndim
        terms = [
            f"{other}[{', '.join([*inner[:axis], side, *inner[axis + 1 :]])}]"
            for axis in range(array.ndim)
            for side in (":-2", "2:")
        ]
        total = f"({' + '.join(terms)})" if self.model.exact else f"(0.3 * ({' + '.join(terms)}))"
        return f"{name}[{', '.join(inner)}] {self.rng.choice(['=', '=', '+='])} {self.suited(total, array.dtype)}"

    def shift(self):
        """Overwrite most of an array from itself, which the planner may do in new memory."""
        name, array = self.target(lambda array: array.ndim and array.size > 7)
        cuts = [self.rng.choice([0, 1, 1, 2]) if n > 7 else 0 for n in array.shape]

        def box():
            starts = [self.rng.randint(0, cut) for cut in cuts]
            parts = (f"{start}:{start + n - cut}" for start, n, cut in zip(starts, array.shape, cuts, strict=True))
            return f"{name}[{', '.join(parts)}]"

        value = self.rng.choice([box(), f"xp.maximum({box()}, {box()})", f"({box()} + {box()}[::-1])"])
        return f"{box()} = {self.suited(value, array.dtype)}"

    def update_rows(self):
        name, array = self.target(has_axes)
        axis = self.rng.choice([-1, -1, 0])
        operand = name if self.chance(0.6) else self.full(array.shape, 1)
        total = f"xp.{self.rng.choice(['max', 'sum'])}({operand}, axis={axis}, keepdims=True)"
        total = self.suited(total, array.dtype)
        first = f"{name}[{'..., :1' if axis else ':1'}]"
        kept = self.new_name()
        options = [f"{name} -= {total}", f"{first} = {total}", f"{first} += {total}"]
        return self.rng.choice([*options, f"{kept} = {total}\n{name} += 1", f"{kept} = {total}\n{name} -= {kept}"])

    def sweep(self):
        """Flush once a round, with windows that move, so that a plan is replayed at other offsets."""
        name, array = self.target(lambda array: array.ndim and len(array) > 3)
        width = self.rng.choice([1, 1, 2, len(array) // 4])
        rounds = min(len(array) - width - 1, 9)
        self.model.names["j"] = 0
        here, before, after = (f"{name}[j + {step}:j + {step + width}]" for step in (1, 0, 2))
        source = self.rng.choice([before, after, f"{name}[:{width}]", f"{after}[::-1]", f"xp.max({name}, axis=0)"])
        value = self.suited(f"xp.maximum({source}, {self.value((width, *array.shape[1:]), 1)})", array.dtype)
        flush = self.rng.choice(["synchronize()", f"read({before})", f"read({here} + {after})"])
        return f"for j in range({rounds}):\n    {here} {self.rng.choice(['=', '-='])} {value}\n    {flush}"

    def pivot(self):
        """Flush once a round, with views that move apart, of an array that may be pending or updated."""
        name, array = self.target(lambda array: array.ndim and min(array.shape) > 3)
        self.model.names["j"] = 0
        ahead, behind = f"{name}[j:j + 1]", f"{name}[..., ::-1][..., j:j + 1]"
        value = self.suited(f"xp.maximum({ahead}, {behind})", array.dtype)
        updates = [f"{name} = xp.minimum({name}, {value})", f"{name} -= {value}", f"{ahead} = {name}[-2 - j:-1 - j]"]
        updates += [f"{behind} += {name}[..., :1]", f"read((-{name})[j] + {name}[1])", self.stencil()]
        body = "\n    ".join(self.rng.sample(updates, self.rng.randint(1, 3)))
        return f"for j in range({min(*array.shape, 10) - 1}):\n    {body}\n    synchronize()"

    def update_planes(self):
        """Replace each plane along a short axis, some of them twice."""
        name, array = self.target(lambda array: array.ndim > 1 and 1 < min(array.shape) < 6)
        axis = array.shape.index(min(array.shape))
        planes = [f"{name}[{':, ' * axis}{i}]" for i in range(array.shape[axis])]
        lines = []
        for plane in planes:
            for _ in range(self.rng.choice([1, 1, 2])):
                source = self.rng.choice([plane, plane, plane, *planes])
                lines.append(f"{plane} = xp.roll({source}, {self.rng.choice([1, -1, 2])}, {self.rng.choice([0, -1])})")
        return "\n".join(lines)

    def update_slices(self):
        """Update most of a new array again and again, and then use it."""
        name = self.name(lambda array: array.ndim and min(array.shape) > 4)
        array, new = self.model.names[name], self.new_name()
        lines = [f"{new} = {self.rng.choice([f'{name}.copy()', f'xp.zeros_like({name})', f'abs({name})'])}"]
        for _ in range(self.rng.randint(1, 4)):
            keys = self.rng.sample(["1:", ":-1"], 2)
            to, origin = (":, " * axis + key for axis in [self.rng.randrange(array.ndim)] for key in keys)
            operator = self.rng.choice(["=", "^=" if array.dtype.kind == "b" else "-="])
            lines.append(f"{new}[{to}] {operator} {self.rng.choice([name, name, new])}[{origin}]")
        total = self.reduction(name).replace(name, new)  # the model does not know the new name yet
        used = self.rng.choice([total, f"{new}[1:]", f"xp.roll({new}, 1, 0)", f"xp.maximum({new}, {name})"])
        return "\n".join([*lines, f"{new} = {used}"])

    def lend(self):
        source, _ = self.part()
        name, before, names = self.new_name(), list(self.model.statements), dict(self.model.arrays)
        owner = self.model.evaluate(source)
        if not self.model.accept(f"{name} = {source}"):
            raise ValueError("not valid")
        # Inside the block, the owner must leave the memory alone.
        for other, array in names.items():
            if _base(array) is _base(owner):
                del self.model.names[other]
        for _ in range(self.rng.randint(1, 5)):
            self.add(_IN_PLACE)
        body = textwrap.indent("\n".join(self.model.statements[len(before) + 1 :]) or "pass", "    ")
        self.model.rewind(before, checked=False)
        return f"with borrow({source}) as {name}:\n{body}"

    def swap(self):
        name, array = self.target(has_axes)
        if self.chance(0.5):
            other = self.name(lambda each: (each.shape, each.dtype) == (array.shape, array.dtype))
            return f"{name}, {other} = {other}, {name}"
        a, b = (f"{name}[{', '.join(map(self.position, array.shape))}]" for _ in range(2))
        return f"{a}, {b} = {b}, {a}"

    def rebind(self):
        name = self.name()
        array = self.model.names[name]
        value = self.suited(f"({name} + {self.value(array.shape)})", array.dtype)
        if self.model.evaluate(value).dtype != array.dtype:
            value = f"xp.astype({value}, {array.dtype.name!r})"
        return f"{name} = {value}"

    def scatter(self):
        name, array = self.target(has_axes)
        source = f"{name}[{self.integer_key(array.shape)}]"
        value = self.suited(self.value(self.shape_of(source), 1), array.dtype)
        return f"{source} {self.rng.choice(['=', '=', '+='])} {self.number() if self.chance(0.2) else value}"

    def write_masked(self):
        name, array = self.target(has_axes)
        shape = array.shape[: self.rng.choice([1, array.ndim, array.ndim])]
        mask, chosen = self.new_name(), self.new_name()
        other = self.suited(self.full(array.shape, 1), array.dtype)
        lines = [f"{mask} = {self.mask(shape)}"]
        if self.chance(0.7):
            value = self.rng.choice([self.number(), f"{other}[{mask}]", f"xp.maximum({other}[{mask}], {name}[{mask}])"])
            lines.append(f"{name}[{mask}] {self.rng.choice(['=', '+='])} {value}")
        else:
            # The mask is a copy, so that what comes between cannot change how much it selects.
            lines = [f"{lines[0]}.copy()", f"{chosen} = {other}[{mask}]"]
            lines.append(self.rng.choice([self.assign(), self.read(), f"{mask}[...] = {mask}[::-1]"]))
            lines += [f"{name}[{mask}] = {chosen}", f"del {chosen}"]
        return "\n".join([*lines, f"del {mask}"] if self.chance(0.5) else lines)

    def write_along_mask(self):
        """A mask of one axis, which may be written out again at each use, with work on the other axes between."""
        name, array = self.target(has_axes)
        axis = self.rng.randrange(array.ndim)
        mask = self.mask(array.shape[axis : axis + 1])
        others = [self.rng.choice([":", ":", "::-1", "1:", "0"]) for _ in array.shape]
        key = ", ".join([*others[:axis], mask, *others[axis + 1 :]])
        value, chosen = f"{self.suited(self.full(array.shape, 1), array.dtype)}[{key}]", self.new_name()
        if array.ndim == 2 and not axis and self.chance(0.5):
            steps = [f"{chosen}[:, 0] = {chosen}[:, -1]", f"{chosen} -= {chosen}.max(axis=1, keepdims=True)"]
            lines = [f"{chosen} = {name}[{mask}]", *self.rng.sample(steps, 2), f"{name}[{mask}] = {chosen}"]
            return "\n".join([*lines, f"del {chosen}"])
        return f"{name}[{key}] = xp.maximum({value}, {name}[{key}])"

    # Liveness, and when work runs

    def delete(self):
        if len(self.model.arrays) <= 2:
            raise IndexError("too few arrays are left")
        return f"del {self.name()}"

    def read(self):
        return f"read({self.name() if self.chance(0.5) else self.value(self.shape(), 1)})"

    def read_number(self):
        name = self.name()
        element = f"{name}[{', '.join(map(self.position, self.model.names[name].shape)) or '()'}]"
        options = [f"{element}.item()", f"bool({element} > 1)", f"float({name}.max())", f"len({name}[{name} > 1])"]
        return f"read({self.rng.choice(options)})"

    def wait(self):
        return "synchronize()"

    def loop(self):
        before = list(self.model.statements)
        self.model.accept("i = 0")
        self.in_loop = True
        for _ in range(self.rng.randint(1, 4)):
            self.add(self.anywhere | _FAVOURED_IN_LOOPS | ({"use_export": 15} if self.model.consumers else {}))
        self.in_loop = False
        body = textwrap.indent("\n".join(self.model.statements[len(before) + 1 :]) or "pass", "    ")
        self.model.rewind(before, checked=False)
        # The long ones fill the tape several times.
        rounds = self.rng.choice([2, 3, 6, 6, 50] if self.large else [3, 8, 40, 90])
        rounds = rounds if self.long_loops else min(rounds, 5)
        return f"for i in range({rounds}):\n{body}"


_ANYWHERE = {
    **{"create": 1, "fill_empty": 2, "view": 8, "compute": 10, "compare": 1, "reduce": 5, "normalize": 2},
    **{"along_axis": 2, "join": 2, "multiply": 2, "gather": 2, "select": 1},
    **{"assign": 10, "update": 8, "write_out": 3, "stencil": 4, "swap": 2, "rebind": 3, "scatter": 3},
    **{"write_masked": 4, "write_along_mask": 3, "read": 4, "wait": 1},
    **{"reinterpret": 2, "repeat": 3, "fill_some": 1, "shift": 5, "update_rows": 4},
    **{"update_planes": 3, "update_slices": 4, "surround": 3},
    **{"function": 11, "search": 1, "write_by_function": 4, "refused": 1, "read_number": 2, "rounded": 2},
    **{"draw": 2, "python_ufunc": 1, "python_kernel": 1, "non_finite": 2, "of_complex": 1, "of_nothing": 1},
}
_LIBRARIES = {"blas": 2, "blas_in_place": 2, "transform": 2, "solve": 2, "sparse": 1}
_OUTSIDE_LOOPS = {"upload": 2, "delete": 8, "loop": 3, "export": 3, "write_from_outside": 1, "sweep": 3, "lend": 1}
_OUTSIDE_LOOPS |= {"pivot": 3, "import_back": 1}
_WHILE_EXPORTED = {"use_export": 25, "end_export": 8, "import_back": 8}
_IN_PLACE = {"assign": 3, "update": 3, "shift": 2, "update_rows": 1, "compute": 2, "reduce": 1, "read": 1}
_FAVOURED_IN_LOOPS = {"assign": 20, "update": 15, "stencil": 12, "swap": 6, "rebind": 15}
