"""One process of a test: ``python -m tests.comm.rank FOLDER CHECK...``. Each check that passes leaves a file."""

import faulthandler
import os
import sys
import time
import traceback
from pathlib import Path

import baracuda as bc
from tests.comm import checks

TIME_LIMIT = 35

if __name__ == "__main__":
    faulthandler.dump_traceback_later(TIME_LIMIT, exit=True)
    os.environ["NCCL_HOSTID"] = str(os.getpid())  # NCCL takes each for a machine, so they can share a GPU
    folder, *names = sys.argv[1:]
    start = time.monotonic()
    comm = bc.comm.init(timeout=20)
    for name in names:
        print(f"rank {comm.rank} begins {name} at {time.monotonic() - start:.1f} s", flush=True)
        try:
            getattr(checks, name)(comm)
        except BaseException:
            traceback.print_exc()
        else:
            Path(folder, f"{comm.rank} {name}").touch()
    print(f"rank {comm.rank} ends at {time.monotonic() - start:.1f} s", flush=True)
