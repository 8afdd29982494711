"""The hooks change the meaning of no Python."""

import sys

from baracuda._standin.importing import add_hooks, compile_with_hooks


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
