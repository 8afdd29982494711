import pytest

from tests.schedules.support import set_fusing


@pytest.fixture(autouse=True)
def always_fuse(monkeypatch):
    """Otherwise small work, and all work once compiling has used up its allowance, would miss the schedules."""
    set_fusing(monkeypatch, True)
