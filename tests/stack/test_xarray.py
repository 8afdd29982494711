import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, noise

xr = pytest.importorskip("xarray")


def field(xp):
    values = noise((6, 8))
    values[1, 2] = np.nan
    coordinates = {"x": np.arange(6), "y": np.arange(8.0), "band": ("x", [0, 1, 0, 1, 2, 2])}
    return xr.DataArray(xp.asarray(values), dims=("x", "y"), coords=coordinates)


def assigned(d):
    d.loc[1] = 0
    return d


@pytest.mark.parametrize(
    "function",
    cases(
        lambda d: (d - d.mean("y")) / d.std("x"),
        lambda d: d.median("y") + d.quantile(0.2, "y") + d.sum("y", min_count=8),
        lambda d: d.cumsum("y").diff("x").shift(y=1).roll(x=2),
        lambda d: d.sel(x=[1.2, 3.3], method="nearest").isel(y=[1, 3]),
        lambda d: d.where(d > 1.5).fillna(0).clip(0.5, 1.8),
        lambda d: np.sin(d) * d.T,
        lambda d: d.groupby("band") - d.groupby("band").mean(),
        lambda d: d.rolling(y=3, center=True, min_periods=1).max().coarsen(y=2).mean(),
        lambda d: d.weighted(d.isel(x=0, drop=True)).mean("y"),
        lambda d: xr.concat([d, d.pad(y=1).isel(y=slice(1, -1))], "z").stack(w=("x", "y")).unstack(),
        lambda d: d.reindex(x=[0, 1, 9]).sortby("x", ascending=False),
        lambda d: xr.dot(d, d, dim="y") + d.integrate("y") + xr.corr(d, d * d, "y"),
        lambda d: xr.Dataset({"a": d, "b": 2 * d}).mean("x").to_dataarray(),
        lambda d: d.data[0] * d + (d.data > d) - d.data.sum(axis=0) ** d,
        assigned,
    ),
)
def test_work_stays_on_the_device(device, function):
    with bc.config.set_host_copies("error"):
        result = function(field(bc))
    assert isinstance(result.data, bc.DeviceArray) and result.data.device == device
    xr.testing.assert_allclose(result.as_numpy(), function(field(np)), rtol=1e-12)


def test_it_prints_and_converts(device):
    ours, theirs = field(bc), field(np)
    assert "(x: 6, y: 8)" in repr(ours) and "<div" in ours._repr_html_()
    assert ours.to_pandas().equals(theirs.to_pandas())
    assert ours.max().item() == theirs.max().item()
