import pytest

from baracuda._array import replaying
from baracuda.blas import _gemm, _level2, _triangular, _updates


@pytest.fixture(params=["composed", "library"])
def method(request, monkeypatch):
    """Give small operands each of the two ways between which size decides."""
    by_library = request.param == "library"
    monkeypatch.setattr(replaying, "TRACES", {})
    monkeypatch.setattr(_gemm, "_NARROW", 0)
    monkeypatch.setattr(_triangular, "_TRMM_ROWS", 0 if by_library else 1 << 30)
    monkeypatch.setattr(_updates, "_SYRK_ROWS", 0 if by_library else 1 << 30)
    for module in _gemm, _level2, _updates:
        monkeypatch.setattr(module, "suits_level_2", lambda *sizes: by_library)
