"""The dense functions, given a sparse array."""

import numpy as np
import pytest

import baracuda as bc
from tests.sparse.comparing import FORMATS, assert_same, example, upload


def test_they_call_its_methods_as_numpys_do(device):
    def results(xp, a):
        elementwise = xp.sqrt(xp.abs(a)), xp.negative(a), xp.square(a), xp.conj(a), xp.power(a, 2), xp.divide(a, 4)
        pairs = xp.multiply(2, a), xp.add(a, a), xp.subtract(a, 2 * a)
        reduced = xp.sum(a), xp.sum(a, axis=0, dtype="f"), xp.mean(a, 1), xp.max(a), xp.min(a, axis=0), xp.argmax(a, 1)
        return *elementwise, *pairs, *reduced, xp.argmin(a, axis=0), xp.transpose(a)

    rng = np.random.default_rng(0)
    for format in FORMATS:
        host = example(rng, format, messy=False)
        a, x = upload(host), np.arange(8.0)
        assert_same(results(bc, a), results(np, host), structure=False)
        assert_same((bc.matmul(a, x), bc.matmul(x, a.T), bc.maximum(0, a)), (host @ x, host @ x, host.maximum(0)))
        for each in a, host:
            assert (bc.shape(each), bc.ndim(each), bc.size(each), bc.size(each, 1)) == ((6, 8), 2, host.nnz, 8)
            assert (bc.iscomplexobj(each), bc.iscomplexobj(each * 1j), bc.isrealobj(each)) == (False, True, True)


def test_the_others_say_what_to_do(device):
    host, x = example(np.random.default_rng(0), "csr"), bc.ones(8)
    for a in upload(host), host:
        for function in (
            bc.exp,
            bc.asarray,
            bc.asnumpy,
            bc.linalg.norm,
            lambda a: bc.asarray(a, float),
            lambda a: bc.dot(a, x),
            lambda a: bc.power(2, a),
            lambda a: bc.sum(a, 0, keepdims=True),
            lambda a: bc.sqrt(a, out=bc.ones((6, 8))),
            lambda a: bc.concatenate([a, a]),
        ):
            with pytest.raises(bc.errors.DTypeError, match=r"sparse csr_array of shape \(6, 8\).*toarray"):
                function(a)


def test_scipys_other_classes_name_what_takes_their_place():
    for name, advice in ("csr_matrix", "Use csr_array"), ("lil_array", "coo_array"), ("odd_matrix", "'odd_matrix'$"):
        with pytest.raises(AttributeError, match=advice):
            getattr(bc.sparse, name)
