import importlib.util

import pytest

from tests.driver.support import run_python


@pytest.mark.skipif(importlib.util.find_spec("sklearn") is None, reason="scikit-learn is not installed")
@pytest.mark.parametrize("package", ["scikit-learn", "SciPy"])
def test_it_computes_on_the_device(device, package):
    # SciPy reads its setting once, as it is imported.
    program = "import runpy; runpy.run_module('tests.stack.array_api_users', run_name='__main__')"
    assert run_python(program, SCIPY_ARRAY_API="1", BARACUDA_DEVICE=device, PACKAGE=package) == f"agreed on {device}\n"
