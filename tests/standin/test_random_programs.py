"""Random programs that view, write, lend and read arrays, compared with the same programs in NumPy."""

import random

VIEWS = ["[1:]", "[::-1]", "[::2]", "[:3]", ".T", "[..., 1:]", ".reshape(-1)", "[None][0]", ".real", ".copy()", " + 0"]
STEPS = [
    "{a} += 1",
    "{a} %= 97",
    "{a}[...] = {a}[::-1] + {b}.sum() % 7",
    "{a}[{a} % 3 == 0] += {b}.max() % 5",
    "{a}[:1] = {n}",
    "{a}.flat[:2] = {n}",
    "{a}[[0, -1][:len({a})]] -= {n}",
    "np.subtract({a}, {n}, out={a})",
    "{a}.sort()",
    "for _ in range({n} * 5): {a}[..., :1] += 1",
    "loans.append(memoryview({a}))",
    "loans.append(np.asarray(memoryview({a})))",
    "for loan in loans: np.asarray(loan)[...] += 1",
    "loans.clear()",
    "loans.clear()",
    "{a}.tolist()",
    "print({a}.sum(), {b}.ravel()[:2], np.shares_memory({a}, {b}))",
]


def program(seed):
    rng = random.Random(seed)
    lines = [
        "loans = []",
        "a = b = np.arange(240.0).reshape(12, 20)",
        "c = d = np.random.randint(9, size=(5, 6)) * 1.0",
    ]
    for _ in range(40):
        a, b = rng.choice("abcd"), rng.choice("abcd")
        if rng.random() < 0.25:
            lines.append(f"{a} = {b}{rng.choice(VIEWS)} if min({b}.shape) > 1 else np.ones(100)")
        else:
            lines.append(rng.choice(STEPS).format(a=a, b=b, n=rng.randrange(10)))
    return "\n".join([*lines, "print([each.tolist() for each in (a, b, c, d, *loans)])"])


def test_same_as_numpy(same_output):
    for seed in range(25):
        same_output(program(seed))
