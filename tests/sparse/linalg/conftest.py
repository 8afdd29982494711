import pytest

from baracuda._array import host_copies
from baracuda.sparse.linalg import _iterating


@pytest.fixture(autouse=True)
def quiet_host_steps(request, monkeypatch):
    if "first_warning" not in request.fixturenames:
        monkeypatch.setattr(host_copies, "warn_caller", lambda message: None)


@pytest.fixture
def looking(monkeypatch):
    """Give the function that sets whether the host looks at every step, as on the CPU, or seldom, as on a GPU."""
    return lambda always: monkeypatch.setattr(_iterating, "looks_every_step", lambda engine: always)
