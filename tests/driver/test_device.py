import os

import pytest

from baracuda._driver import device, status
from baracuda.errors import DeviceError, DriverError, OutOfMemoryError, UnavailableError
from tests.driver.support import run_python


@pytest.mark.parametrize(
    ("code", "kind"), [(2, OutOfMemoryError), (100, UnavailableError), (101, DeviceError), (700, DriverError)]
)
def test_statuses_become_typed_errors(code, kind):
    with pytest.raises(kind, match=f"testing failed with {code}: "):
        status.check((code,), "testing")


def test_a_driver_error_keeps_its_status():
    assert status.failure(999, "testing").status == 999


def test_missing_bindings_say_what_to_install():
    printed = run_python("""
        import sys
        sys.modules["cuda"] = sys.modules["cuda.bindings"] = None
        from baracuda._driver import device, nvrtc
        from baracuda.bindings import cublas
        from baracuda.errors import UnavailableError
        assert device.device_count() == 0
        print(device.unusable_reason())
        for use in (nvrtc.version, cublas.library):
            try:
                use()
            except UnavailableError as error:
                print(error)
    """)
    assert printed.count('pip install ".[cuda13]"') == 3


def test_with_no_visible_gpu_there_is_a_reason():
    program = "from baracuda._driver import device; print(device.device_count(), bool(device.unusable_reason()))"
    assert run_python(program, CUDA_VISIBLE_DEVICES="").split() == ["0", "True"]


@pytest.mark.gpu
def test_activate_takes_back_a_context_that_another_library_changed():
    context = device.get_context(0)
    context.cuda.cuCtxSetCurrent(context.cuda.CUcontext(0))
    assert context.activate() is context.legacy
    assert int(context.cuda.cuCtxGetCurrent()[1]) == int(context.handle)


@pytest.mark.gpu
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_a_clear_error_and_the_parent_goes_on():
    printed = run_python("""
        import os
        from baracuda._backends.cuda.card import Card
        from baracuda.errors import UnavailableError
        card = Card(0)
        block = card.allocate(100)
        if os.fork() == 0:
            del block
            try:
                card.activate()
            except UnavailableError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        card.clear(block.ptr, 100)
        card.synchronize()
    """)
    assert "spawn" in printed
