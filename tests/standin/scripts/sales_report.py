"""A year of made-up sales, cleaned with NumPy and summed up with pandas."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(2024)
n = 50_000
regions = np.array(["north", "south", "east", "west"])
days = np.datetime64("2024-01-01") + rng.integers(0, 366, n).astype("timedelta64[D]")
units = rng.poisson(4, n) + 1
price = np.round(rng.lognormal(3, 0.5, n), 2)
price[rng.random(n) < 0.01] = np.nan

price = np.where(np.isnan(price), np.nanmedian(price), price)
revenue = units * price * (1 - 0.1 * (units >= 8))
score = (revenue - revenue.mean()) / revenue.std()

df = pd.DataFrame({"day": days, "region": regions[rng.integers(0, 4, n)], "units": units, "revenue": revenue})
df["score"] = score
df["log_revenue"] = np.log1p(df["revenue"])
df["size"] = np.select([units < 3, units < 7], ["small", "medium"], default="large")
df["best"] = revenue.max()
df.loc[np.abs(score) > 4, "revenue"] = np.nan
df["margin"] = df["revenue"] - 0.6 * units * price
print(df.dtypes)
print(df[score > 6].head().to_string(float_format="%.3f"))
print(df.groupby("region")["margin"].agg(["count", "mean", "max"]).round(3))
print(df.pivot_table(index=df["day"].dt.quarter, columns="size", values="units", aggfunc="sum"))

limit = np.quantile(revenue, 0.999)
print(len(df.query("revenue > @limit")), type(np.sqrt(df["units"])).__name__)
print(pd.cut(revenue, bins=[0, 50, 200, np.inf]).value_counts())
print(np.unique(days.astype("datetime64[M]"), return_counts=True)[1])
print(df.describe(include=[np.number]).round(2).to_csv())
