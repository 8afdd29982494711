"""A name from NumPy, SciPy or CuPy that is not here says what to write, and what it says is there."""

import importlib
import operator
import re

import pytest

import baracuda as bc
from baracuda import _absent


def owner_of(name):
    return bc.sparse.eye_array(1, device="cpu") if name == "sparray" else importlib.import_module(name)


@pytest.mark.parametrize("owner", _absent._ADVICE)
def test_each_name_is_absent_and_its_advice_is_not(owner):
    for name in " ".join(_absent._ADVICE[owner]).split():
        with pytest.raises(AttributeError, match=rf"has no attribute '{name}'\. [A-Z]") as caught:
            getattr(owner_of(owner), name)
        for path in re.findall(r"baracuda\.([\w.]*\w)", str(caught.value).partition("'. ")[2]):
            assert operator.attrgetter(path)(bc) is not None


def test_an_import_keeps_the_advice():
    with pytest.raises(ImportError, match="Use csr_array"):
        from baracuda.sparse import csr_matrix  # noqa: F401
    with pytest.raises(ImportError, match=r"If scipy\.special has it"):
        from baracuda.special import struve  # noqa: F401
    with pytest.raises(ImportError, match="no_such_name"):
        from baracuda import no_such_name  # noqa: F401


@pytest.mark.parametrize("owner", _absent._OTHERWISE)
def test_other_names_point_to_scipy(owner):
    with pytest.raises(AttributeError, match=r"If scipy\..* get\(\)"):
        _ = owner_of(owner).other
    with pytest.raises(AttributeError, match=r"'_other'$"):
        _ = owner_of(owner)._other
