"""Simulate a process one element at a time, and then study it with whole arrays."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

np.random.seed(0)
n = 40_000
noise = 0.5 * np.random.normal(size=n)
series = np.zeros(n)
for i in range(2, n):
    series[i] = 0.6 * series[i - 1] - 0.2 * series[i - 2] + noise[i]

centred = series - np.mean(series)
correlations = np.array([centred[: n - lag] @ centred[lag:] for lag in range(4)]) / (centred @ centred)
print("autocorrelation", np.array2string(correlations, precision=5))

rolling = sliding_window_view(series, 20).mean(axis=-1)
print(np.allclose(rolling, pd.Series(series).rolling(20).mean().dropna()))
wealth = np.cumprod(1 + series / 1000)
drawdown = 1 - wealth / np.maximum.accumulate(wealth)
index = pd.date_range("2020-01-01", periods=n, freq="h")
print(f"worst drawdown {drawdown.max():.4%} on {index[drawdown.argmax()]}")
print(pd.Series(drawdown, index=index).resample("YE").max().round(5))

longest = run = 0
for value in series:
    run = run + 1 if value > 0 else 0
    longest = max(longest, run)
counts, edges = np.histogram(series, bins=8, range=(-2, 2))
print(longest, dict(zip(edges.tolist(), counts, strict=False)))
print(f"skew {stats.skew(series):.5f}, slope {stats.linregress(series[:-1], series[1:]).slope:.5f}")

with np.errstate(all="raise"):
    try:
        np.log(series)
    except FloatingPointError as error:
        print("refused:", error)
