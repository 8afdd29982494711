"""Random expressions of a wanted shape, as source. Their leaves are views of a few arrays, so they alias often."""

import numpy as np

DTYPES = ("f4", "f4", "f4", "f8", "f8", "f2", "i4", "i4", "i8", "i2", "i1", "u1", "u2", "?")

_UNARY = ["(-{})", "abs({})", "xp.sign({})", "xp.copy({})", "({} * 2)", "({} + 1)", "(3 - {})", "({} % 5)", "({} // 2)"]
_BINARY = ["({} + {})", "({} + {})", "({} - {})", "({} * {})", "xp.maximum({}, {})", "xp.minimum({}, {})"]
_INEXACT_UNARY = ["xp.sin({})", "xp.tanh({})", "xp.exp(-abs({}))", "xp.sqrt(abs({}))", "({} * 0.7)", "({} / 3)"]
_INEXACT_BINARY = ["({} * {} + 0.1)", "({} / (1.5 + abs({})))"]
_FORMS = {"unary": 3, "binary": 8, "number": 2, "cast": 2, "where": 2, "roll": 1, "centre": 2}


class Expressions:
    def __init__(self, model, palette):
        self.model = model
        self.palette = palette
        self.rng = None
        self.in_loop = False  # whether there is a counter, ``i``

    def chance(self, probability):
        return self.rng.random() < probability

    def weighted(self, weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def name(self, suits=lambda array: True):
        """Return the name of a suitable array, most often a recent one. Raises IndexError if there is none."""
        names = [name for name, array in self.model.arrays.items() if array.size and suits(array)]
        return self.rng.choice(names[-3:] if self.chance(0.5) else names)

    def shape_of(self, source):
        return np.shape(self.model.evaluate(source))

    def number(self):
        return f"(i % {self.rng.randint(2, 5)})" if self.in_loop and self.chance(0.5) else str(self.rng.randint(0, 4))

    def position(self, length):
        return f"i % {length}" if self.in_loop and self.chance(0.7) else str(self.rng.randrange(-length, length))

    def window(self, length, count):
        """Return a slice that takes ``count`` of ``length`` elements."""
        steps = [step for step in (1, 1, 1, 1, -1, 2, -2, 3) if (count - 1) * abs(step) < length]
        step = self.rng.choice(steps)
        span = (count - 1) * abs(step) + 1
        room = length - span + 1
        if self.in_loop and room > 1 and step > 0 and self.chance(0.6):
            return f"i % {room}:i % {room} + {span}:{step}"
        low = self.rng.choice([0, room - 1, self.rng.randrange(room)])
        if step > 0:
            return f"{low or ''}:{low + span if low + span < length else ''}" + (f":{step}" if step > 1 else "")
        return f"{low + span - 1}:{low - 1 if low else ''}:{step}"

    def key(self, shape):
        """Return a basic key that leaves a view."""
        items = []
        for n in shape:
            count = self.rng.choice([n, n, max(n - 1, 1), max(n - 2, 1), (n + 1) // 2, self.rng.randint(1, n)])
            items.append(self.position(n) if self.chance(0.2) else self.window(n, count))
        if len(shape) < 3 and self.chance(0.1):
            items.insert(self.rng.randint(0, len(items)), "None")
        return ", ".join(items if any(":" in item for item in items) else [*items, "..."])

    def fitted(self, name, shape):
        """Return a view of the named array that broadcasts to ``shape``, with as many axes of it as can be found."""
        own = self.model.names[name].shape
        if not own or (own == shape and self.chance(0.6)):
            return name
        free = list(range(len(own)))
        if self.chance(0.3):
            self.rng.shuffle(free)
        chosen = []
        for n in shape:
            axis = next((axis for axis in free if own[axis] >= n > 0), None)
            chosen.append(axis)
            free = [other for other in free if other != axis]
        order = [axis for axis in chosen if axis is not None] + free
        if order != sorted(order):
            name = f"{name}.transpose({', '.join(map(str, order))})"
        items = ["None" if axis is None else self.window(own[axis], n) for axis, n in zip(chosen, shape, strict=True)]
        return f"{name}[{', '.join(items + [self.position(own[axis]) for axis in free])}]"

    def value(self, shape, depth=2):
        """Return an array expression that broadcasts to ``shape``."""
        if depth <= 0 or self.chance(0.15):
            return self.fitted(self.name(), shape)
        a = self.value(shape, depth - 1)
        choice = self.weighted(_FORMS)
        inexact = not self.model.exact and self.chance(0.5)
        if choice == "cast" or self.model.evaluate(a).dtype.kind == "b":
            return f"xp.astype({a}, {self.rng.choice([each for each in self.palette if each != '?'])!r})"
        if choice == "unary":
            return self.rng.choice(_INEXACT_UNARY if inexact else _UNARY).format(a)
        if choice == "number":
            return self.rng.choice(_BINARY).format(a, self.number())
        if choice == "where":
            return f"xp.where({self.mask(shape)}, {a}, {self.value(shape, depth - 2)})"
        if choice == "binary" or not (own := self.shape_of(a)):
            return self.rng.choice(_INEXACT_BINARY if inexact else _BINARY).format(a, self.value(shape, depth - 1))
        axis = self.rng.randrange(len(own))
        if choice == "roll":
            return f"xp.roll({a}, {self.rng.choice([1, -1, 2, own[axis] // 2])}, {axis})"
        return f"({a} - {self.reduction(a, keepdims=True)})"

    def full(self, shape, depth=2):
        """Return an expression of exactly this shape."""
        return self._stretched(self.value(shape, depth), shape)

    def _stretched(self, source, shape):
        return source if self.shape_of(source) == shape else f"xp.broadcast_to({source}, {shape})"

    def mask(self, shape):
        operand = self.value(shape, self.rng.randint(0, 1))
        if self.model.evaluate(operand).dtype.kind != "b":
            operand = f"({operand} {self.rng.choice(['>', '<', '>=', '!='])} {self.rng.randint(0, 2)})"
        return self._stretched(operand, shape)

    def index(self, length, count):
        """Return ``count`` indices, which may repeat or be negative, on the host or computed on the device."""
        if self.chance(0.4):
            return str([self.rng.randrange(-length, length) for _ in range(min(count, 8))])
        jumps = f"xp.astype({self.full((count,), 1)} > 1, 'i4') * 5"
        steps = f"xp.arange({count}) * {self.rng.randint(0, 3)}"
        return f"({jumps} + {steps}) % {length} - {self.rng.choice([0, length])}"

    def reduction(self, operand, keepdims=None):
        rank = len(self.shape_of(operand))
        names = ["sum", "sum", "sum", "max", "min", "argmax", "argmin", "any", "all"]
        name = self.rng.choice(names if self.model.exact else [*names, "sum", "mean", "mean", "std"])
        axis = self.rng.randrange(-rank, rank) if rank and self.chance(0.8) else None
        if rank > 2 and not name.startswith("arg") and self.chance(0.3):
            axis = tuple(self.rng.sample(range(rank), 2))
        keepdims = self.chance(0.4) if keepdims is None else keepdims
        return f"xp.{name}({operand}, axis={axis}{', keepdims=True' if keepdims else ''})"

    def suited(self, source, dtype):
        """Return an expression that can be assigned to ``dtype`` with a result that is the same everywhere."""
        if self.in_loop and self.model.evaluate(source).dtype.kind != "b":
            source = f"({source} % 7)" if self.model.exact else f"xp.sin({source})"  # or it would grow without bound
        if np.can_cast(self.model.evaluate(source).dtype, dtype, "same_kind"):
            return source
        if dtype.kind == "b":
            return f"({source} > 1)"
        return f"xp.astype({f'abs({source})' if dtype.kind == 'u' else source}, {dtype.name!r})"
