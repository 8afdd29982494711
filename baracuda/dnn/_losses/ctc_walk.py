"""CTC's walk through time, which is one launch of ``kernels/dnn/ctc.cuh`` on a GPU."""

from typing import TYPE_CHECKING

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._backends.launching import instance, job_launcher
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._rounding import round_up
from baracuda._routines.arguments import check_fits

if TYPE_CHECKING:
    from baracuda._backends.cuda.gpu import Gpu

_WARP = 32
_MOST_THREADS = 1024
_SHARED_STATES = 2048  # with more, the last two rows are kept in scratch memory


def walk(emissions: DeviceArray, classes: DeviceArray, lengths: DeviceArray, both_ways: bool) -> DeviceArray:
    """Return (1 or 2, N, T + 1, S): the log-probability of all that comes before a state at a step, and after it.

    Neither includes the step's own emission. So the first, at the step after a sequence's last and at its last state,
    is the likelihood. Whatever else lies beyond a sequence's lengths is unspecified.

    The arguments are C-ordered: the emissions (N, T, S), the states' classes (N, S), and the lengths (2, N).
    """
    batch, steps, states = emissions.shape
    out = check_fits(intern(emissions._layout.engine, emissions.dtype, (1 + both_ways, batch, steps + 1, states)))
    if not steps:  # no step reads it, and a procedure's inputs must have memory
        return primitives.call(_WALK, out, (classes, classes, lengths))
    return primitives.call(_WALK, out, (emissions, classes, lengths))


def _on_host(out: np.ndarray, emissions: np.ndarray, classes: np.ndarray, lengths: np.ndarray) -> None:
    ways, batch, rows, states = out.shape
    steps, labels = lengths
    sequence, state = np.arange(batch)[:, None], np.arange(states)
    for backwards in range(ways):
        # Going back is the same walk, with each sequence's own steps and states reversed.
        order = (2 * labels[:, None] - state) % states if backwards else state
        met = classes[sequence, order]
        barred = np.where(met == np.roll(met, 2, 1), -np.inf, 0).astype(out.dtype)
        before = np.full((batch, states + 2), -np.inf, out.dtype)
        arrival = np.where(state < 2, 0, -np.inf)
        for turn in range(rows):
            step = (steps[:, None] - 1 - turn) % rows if backwards else np.array(turn)
            out[backwards, sequence, step, order] = arrival
            if turn < rows - 1:
                before[:, 2:] = arrival + emissions[sequence, np.minimum(step, rows - 2), order]
                arrival = np.logaddexp(np.logaddexp(before[:, 2:], before[:, 1:-1]), before[:, :-2] + barred)


def plan_walk(gpu: "Gpu", out: Layout, *_: Layout) -> Task:
    ways, batch, rows, states = out.shape
    shared = states <= _SHARED_STATES
    call = instance("walk", out.dtype, _SHARED_STATES if shared else 0)
    threads = min(_MOST_THREADS, round_up(states, _WARP))
    fields = *(0,) * 5, batch, rows - 1, states
    run = job_launcher(gpu, "dnn/ctc.cuh", "ctc", "Job", call, fields, ways * batch, threads, _MOST_THREADS)
    return Task(run, 0 if shared else 2 * out.nbytes // rows)


_WALK = Procedure("ctc_walk", _on_host, plan_walk)
