"""The hooks change the meaning of no Python."""

import ast
import sys

from baracuda._standin.importing import add_hooks, compile_with_hooks
from baracuda._standin.rewriting import rewrite


def test_the_language(same_output):
    same_output("""
        from __future__ import annotations
        import asyncio, dataclasses, enum, functools, typing
        np.ones(100).sum()
        def say(value):
            print("evaluating", value)
            return value
        class Log(dict):
            __private = 3
            squares = [say(n) for n in range(__private)]
            def __setitem__(self, key, value):
                self.__private += say(1)
                super().__setitem__(say(key), value + self.__private)
        log = Log()
        say(log)[say("a")] = say(1)
        say(log)["a"] += say(2)
        [say][say(0)](*say([4]), **say({}))
        log.first, (log["b"], *log.rest) = 1, (2, 3, 4)
        for log["c"] in (1, 2): pass
        del log["a"]
        print(log, log.rest, [1, 2, 3][(n := 1):][n], f"{log['b']=} {say(2)!r:>{say(4)}}")
        print(type("T", (), {}), type(*[1]))

        @dataclasses.dataclass
        class Point:
            x: dict[str, typing.Annotated[int, say(0)]] = dataclasses.field(default_factory=lambda: {"k": 1})
        class Colour(enum.Enum):
            RED = say(1)
        def counter(function: say(5) = say(6)) -> list[int]:
            sent = yield function
            return (yield from [sent])
        async def wait(type, prepare=2):
            return type(await asyncio.sleep(0, prepare))
        run = counter()
        print(Point(), Point.__annotations__, counter.__annotations__, list(Colour), next(run), run.send(7))
        print(asyncio.run(wait(str)), np.testing.assert_equal(actual=1, desired=1))
        print(functools.partial(dict, function=1)())
        for function in (lambda: np.pi(), lambda: say(), lambda: say[0], lambda: log["z"], lambda: np.float64(1)[0]):
            attempt(function)
    """)


def test_deep_recursion_and_long_expressions():
    source = f"""
class Node:
    def depth(self, n):
        return n and 1 + self.depth(n - 1)
deep = Node().depth(50_000)
a, i = [0], 0
a[0] = a
long = {" + ".join(["abs(i)"] * 900)} + len(a{"[i]" * 60})
"""
    namespace, limit = {}, sys.getrecursionlimit()
    add_hooks(namespace)
    code = compile_with_hooks(source.encode(), "<user>")
    try:
        sys.setrecursionlimit(60_000)
        exec(code, namespace)
    finally:
        sys.setrecursionlimit(limit)
    assert (namespace["deep"], namespace["long"]) == (50_000, 1)


def test_code_that_can_touch_no_array_has_no_hooks():
    source = """
import math
class Tally:
    def __init__(self):
        self.seen = {}
    def add(self, key):
        self.seen[key] = self.seen.get(key, 0) + 1
def count(text):
    tally, roots, total = Tally(), [0.0] * 9, 0
    for i, letter in enumerate(text):
        root = math.sqrt(i) / len(text)
        total += root
        roots[i] = text[i - 1]
        roots.append(letter)
        tally.add(letter)
    return -total
"""
    assert ast.unparse(rewrite(ast.parse(source), {})) == ast.unparse(ast.parse(source))


def test_a_name_keeps_its_hooks_if_any_binding_may_need_them(same_output):
    class Library:
        def __getitem__(self, key):
            print(type(key))

        def __setitem__(self, key, value):
            print(type(value))

        append = add = __getitem__

    source = """
        import math
        x = np.arange(100) * 2
        a, b, c, d, e = [], [], [], [], []
        i = j = k = 0
        for a in [library]: a.append(x)
        def fill(b): b[0] = x
        fill(library)
        c, *_ = library, 1
        c[x]
        match library:
            case d: d[0] = x
        [e := library for _ in "1"]
        e.append(x)
        j += x
        i = j + 1
        k = math.prod([x])
        library[i], library[j], library[k]
        earlier.append(x)
        earlier = []
        class Own:
            def __init__(self):
                self.items = []
                self.add = library.add
            def add(self, value): pass
            def run(self):
                self.add(x)
                self.items.append(x)
        own = Own()
        own.items = library
        own.run(), own.add(x)
    """
    same_output(source, library=Library(), earlier=Library())
