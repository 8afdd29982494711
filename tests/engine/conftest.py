import pytest

from baracuda._engine import devices, runner
from baracuda._engine.engine import Engine
from tests.kernel_interpreter import InterpretingBackend, interpreting_engine


@pytest.fixture
def new_engine(monkeypatch):
    """Give a function that makes an unused "planned" device the default and only one, and returns its engine."""

    def make(like_cpu=False, memory=1 << 30, fusion=True, tiers=False):
        backend = InterpretingBackend(like_cpu, memory)
        engine = (Engine if tiers else interpreting_engine)("planned-new", backend, fusion)
        monkeypatch.setattr(devices, "_engines", {engine.name: engine})
        monkeypatch.setattr(devices, "_default", engine.name)
        return engine

    return make


@pytest.fixture
def engine(new_engine):
    return new_engine()


@pytest.fixture
def lenient(monkeypatch):
    """Have failures handled as they are for users."""
    monkeypatch.setattr(runner, "STRICT", False)
