"""Monte Carlo prices of options, checked against Black and Scholes, and written out as JSON."""

import json
from dataclasses import asdict, dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm


@dataclass
class Quote:
    name: str
    price: float
    error: float


def black_scholes(spot, strike, rate, vol, years):
    d1 = (np.log(spot / strike) + (rate + vol**2 / 2) * years) / (vol * np.sqrt(years))
    return spot * norm.cdf(d1) - strike * np.exp(-rate * years) * norm.cdf(d1 - vol * np.sqrt(years))


np.random.seed(42)
spot, strike, rate, vol, years, steps, count = 100.0, 105.0, 0.03, 0.25, 1.0, 12, 40_000
dt = years / steps
shocks = np.random.standard_normal((count, steps))
paths = spot * np.exp(np.cumsum((rate - vol**2 / 2) * dt + vol * np.sqrt(dt) * shocks, axis=1))

payoffs = {
    "european": np.maximum(paths[:, -1] - strike, 0),
    "asian": np.maximum(paths.mean(axis=1) - strike, 0),
    "barrier": np.where((paths > 140).any(axis=1), 0, np.maximum(paths[:, -1] - strike, 0)),
}
quotes = []
for name, payoff in payoffs.items():
    value = np.exp(-rate * years) * payoff
    assert isinstance(value, np.ndarray) and isinstance(value.mean(), float)
    quotes.append(Quote(name, round(value.mean(), 6), round(value.std(ddof=1) / np.sqrt(len(value)), 6)))
print(json.dumps([asdict(quote) for quote in quotes], indent=1))
print(quotes[0])
implied = brentq(lambda v: black_scholes(spot, strike, rate, v, years) - quotes[0].price, 0.01, 1)
print("implied volatility", round(implied, 6))
print("value at risk", np.percentile(paths[:, -1] - spot, [1, 5]).round(4))
print("SciPy shares the global stream:", norm.rvs(size=2), np.random.rand())
