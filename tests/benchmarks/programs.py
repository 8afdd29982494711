"""Whole programs, written with no thought for how they run, with inputs that take CuPy 10 to 150 ms a call.

    python tests/benchmarks/run.py --workloads tests/benchmarks/programs.py --libs baracuda cupy

Libraries draw different random numbers, so a program that draws any returns statistics, with a wider tolerance.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.benchmarks import analyses, simulations
from tests.benchmarks.workloads import Workload, uniform

WORKLOADS: dict[str, Workload] = {}


def application(run, inputs, rtol=1e-4):
    WORKLOADS[run.__name__] = Workload("application", run, inputs, None, rtol)


def doubles(*shapes):
    return uniform(*shapes, dtype=np.float64)


def edges(rng, k):
    n = (1 << 20) // k
    return list(rng.integers(0, n, (2, 16 * n)))


def sales(rng, k):
    n = (1 << 25) // k
    return [7 * rng.integers(0, 5000, n), rng.random(n) + 0.5]


def examples(rng, k):
    x, w1, w2 = uniform((1 << 16, 128), (128, 256), (256, 10))(rng, k)
    return [x, x[:, :10].argmax(axis=1), w1, w2]


GRID = (2048, 2048)

# Time-stepping with slices and rolls
application(simulations.lattice_boltzmann, doubles((1024, 2048, 9)))
application(simulations.cavity_flow, doubles(GRID))
application(simulations.fdtd, doubles((4096, 4096)))
application(simulations.shallow_water, doubles(GRID))
application(simulations.gray_scott, doubles(GRID, GRID))
application(simulations.game_of_life, uniform((4096, 4096)))
application(simulations.lorenz_ensemble, doubles((3, 1 << 21)))
# Updates under masks
application(simulations.mandelbrot, doubles(GRID), rtol=1e-3)
application(simulations.bouncing_particles, doubles((1 << 21, 3), (1 << 21, 3)))
application(simulations.ray_marching, doubles((1 << 21, 3)))
application(simulations.molecular_dynamics, doubles((3072, 3)))
# A result assembled row by row
application(simulations.wave_history, doubles((1 << 20,)))
application(analyses.similarity_rows, doubles((1 << 19, 8)))
# Clustering and mixtures
application(analyses.k_means, doubles((1 << 19, 8)))
application(analyses.gaussian_mixture, doubles((1 << 20, 4)))
# Random numbers
application(simulations.ising, uniform(GRID), rtol=0.08)
application(simulations.asian_option, doubles((1 << 22,)), rtol=0.03)
application(simulations.metropolis, doubles((1 << 20, 4)), rtol=0.02)
application(analyses.bootstrap, doubles((100_000,), (100_000,)), rtol=0.01)
# Solvers that test convergence
application(analyses.conjugate_gradient, doubles((4096, 4096)))
application(analyses.jacobi, doubles((4096, 4096)))
application(analyses.sinkhorn, doubles((4096, 2), (4096, 2)))
application(analyses.page_rank, edges)
# Small matrices in long loops
application(analyses.kalman_filter, doubles((200, 2)))
application(analyses.viterbi, doubles((48, 48), (400, 48)))
application(simulations.spring_chain, doubles((12, 12), (12,)))
# Analysis
application(analyses.rolling_signals, doubles((8192, 2520)))
application(analyses.event_histograms, doubles(*[(2, 1 << 23)] * 3))
application(analyses.group_by, sales)
application(analyses.small_network, examples, rtol=1e-3)
application(analyses.edge_detection, uniform((6144, 6144, 3)), rtol=1e-2)
