import pytest

from tests.compare import cases, compare, sample
from tests.driver.support import run_python

einops = pytest.importorskip("einops")


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: einops.rearrange(a, "(a b) c -> b (c a)", a=2),
        lambda xp, a: einops.rearrange([a, a + 1], "n a b -> a n b"),
        lambda xp, a: [einops.reduce(a, "a (b c) -> c a", how, c=2) for how in ("mean", "max", "sum", "prod")],
        lambda xp, a: einops.repeat(a, "a b -> a (c b)", c=2),
        lambda xp, a: einops.einsum(a, a, "a b, c b -> a c"),
        lambda xp, a: einops.unpack(*einops.pack([a, a[:, 0]], "a *"), "a *"),
        lambda xp, a: einops.asnumpy(a).tolist(),
    ),
)
def test_einops_takes_device_arrays(device, function):
    compare(function, sample((6, 8)), layout=False)


@pytest.mark.parametrize("modules", ["einops, baracuda", "baracuda, einops"])
def test_either_may_be_imported_first(modules):
    program = f"import {modules}; print(einops.rearrange(baracuda.ones((2, 3), device='cpu'), 'a b -> b a').shape)"
    assert run_python(program) == "(3, 2)\n"
