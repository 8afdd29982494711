"""The Mandelbrot set, with its bands summed up by a pool of processes."""

import multiprocessing

import numpy as np
from matplotlib import colormaps


def escape_times(width, height, limit):
    c = np.linspace(-2, 0.6, width)[np.newaxis, :] + 1j * np.linspace(-1.2, 1.2, height)[:, np.newaxis]
    z = np.zeros_like(c)
    times = np.full(c.shape, limit)
    alive = np.ones(c.shape, dtype=bool)
    for i in range(limit):
        z[alive] = z[alive] ** 2 + c[alive]
        escaped = alive & (np.abs(z) > 2)
        times[escaped] = i
        alive &= ~escaped
    return times


def summarize(band):
    return int(np.sum(band == band.max())), np.median(band)


if __name__ == "__main__":
    times = escape_times(260, 200, 20)
    for row in times[::20, ::5]:
        print("".join(" .:-=+*#%@"[value * 9 // 20] for value in row))
    with multiprocessing.Pool(2) as pool:
        print(pool.map(summarize, np.vsplit(times, 4)))
    picture = colormaps["magma"](times / times.max(), bytes=True)
    print(picture.dtype, picture[..., :3].reshape(-1, 3).mean(0).round(3))
    print(times)
