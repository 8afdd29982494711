import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ExchangeError
from tests.compare import cases, noise

Figure = pytest.importorskip("matplotlib.figure").Figure
Canvas = pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg


def pixels(draw, xp):
    figure = Figure((2, 2), dpi=40)
    axes = figure.add_subplot()
    axes.set_axis_off()
    draw(axes, xp.asarray(noise((6, 8))), xp)
    canvas = Canvas(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


@pytest.mark.filterwarnings("ignore:numpy.broadcast_arrays runs on the host")
@pytest.mark.parametrize(
    "draw",
    cases(
        lambda axes, a, xp: (axes.plot(a), axes.scatter(a[0], a[1], c=a[2], s=a[3] * 50), axes.axhline(a.mean())),
        lambda axes, a, xp: axes.imshow(a, vmin=a.min(), vmax=a.max(), extent=[0, a.max(), 0, 1]),
        lambda axes, a, xp: axes.hist(a, bins=xp.linspace(1, 2, 5)),
        lambda axes, a, xp: (axes.boxplot(a), axes.bar(xp.arange(8), a[0] - 1, yerr=a[1] / 9)),
        lambda axes, a, xp: axes.fill_between(xp.arange(8), a[0], a[1], where=a[0] > a[0].min()),
        lambda axes, a, xp: (axes.contourf(*xp.meshgrid(xp.arange(8), xp.arange(6)), a), axes.quiver(a, a)),
        lambda axes, a, xp: axes.figure.add_subplot(projection="3d").plot_surface(a, a * 2, a * a),
    ),
)
def test_the_picture_is_the_same(device, draw):
    got = pixels(draw, bc)
    assert got.min() < 200
    np.testing.assert_array_equal(got, pixels(draw, np))


def test_to_numpy_is_an_implicit_copy(device):
    assert bc.arange(3).to_numpy().tolist() == [0, 1, 2]
    with bc.config.set_host_copies("error"), pytest.raises(ExchangeError):
        bc.arange(3).to_numpy()


def test_numpys_as_strided_finds_the_strides_that_we_report(device):
    def windows(x):
        return np.lib.stride_tricks.as_strided(x, (2, 3, 2), (*x.strides, x.strides[1]))

    host = noise((6, 8))
    for view in np.s_[::2, 1::2], np.s_[::-1, ::-2], np.s_[:2, :3]:
        got = windows(bc.asarray(host)[view])
        np.testing.assert_array_equal(got, windows(host[view]))
        assert not got.flags.writeable
