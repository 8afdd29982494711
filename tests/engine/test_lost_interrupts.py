import sys

import pytest

from tests.driver.support import run_python


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_an_interrupt_in_a_finalizer_arrives_and_leaks_nothing(device):
    # C calls both functions in turn, so the first Python to run after the signal is the block's finalizer.
    program = """
        import _thread, operator, time
        import numpy as np, baracuda as bc
        bc.asarray(np.ones(1 << 20))
        before = bc.memory_use()
        held = [bc.asarray(np.ones(1 << 20))._buffer.block]
        try:
            list(map(operator.call, [_thread.interrupt_main, held.clear]))
            for _ in range(1000):
                time.sleep(0.01)
        except KeyboardInterrupt:
            print("interrupted", bc.memory_use() == before)
    """
    assert run_python(program, BARACUDA_DEVICE=device) == "interrupted True\n"
