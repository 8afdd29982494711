import pytest

from baracuda._backends.hip import card
from baracuda._engine import devices
from baracuda.bindings import hip, hiprtc
from baracuda.errors import UnavailableError
from tests.hip.stand_in import StandInRuntime


@pytest.fixture
def rocm():
    """Skip the test where hiprtc is not installed."""
    try:
        hiprtc.library()
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def stand_in(monkeypatch):
    """Make "hip" the default device, over a stand-in for the runtime, and give that."""
    runtime = StandInRuntime()
    monkeypatch.setattr(hip, "library", lambda: runtime)
    monkeypatch.setattr(card, "compiler", runtime)
    monkeypatch.setattr(devices, "_engines", dict(devices._engines))
    monkeypatch.setattr(devices, "_default", "hip")
    yield runtime
    assert not runtime.faults
