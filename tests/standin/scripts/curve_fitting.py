"""Fit a damped oscillation three ways. SciPy calls back into the model."""

import numpy as np
import numpy.linalg as la
from scipy import integrate, interpolate, optimize

rng = np.random.RandomState(3)
t = np.linspace(0, 10, 40_000)


def model(t, amplitude, decay, omega):
    return amplitude * np.exp(-decay * t) * np.cos(omega * t)


data = model(t, 2.5, 0.3, 4.0) + 0.1 * rng.randn(t.size)

best, covariance = optimize.curve_fit(model, t, data, p0=[2, 0.2, 3.9])
print("curve_fit    ", best.round(4), np.sqrt(np.diag(covariance)).round(5))

robust = optimize.least_squares(lambda p: model(t, *p) - data, [2, 0.2, 3.9], loss="soft_l1")
print("least_squares", robust.x.round(4), type(robust.fun))


def loss(p):
    envelope = np.exp(-p[1] * t)
    wave = envelope * np.cos(p[2] * t)
    residual = p[0] * wave - data
    jacobian = np.stack([wave, -p[0] * t * wave, -p[0] * t * envelope * np.sin(p[2] * t)])
    return 0.5 * np.mean(residual**2), jacobian @ residual / t.size


print("minimize     ", optimize.minimize(loss, best * 1.01, jac=True, method="BFGS", tol=1e-9).x.round(4))

basis = np.column_stack([np.exp(-best[1] * t) * f(best[2] * t) for f in (np.cos, np.sin)])
print("linear       ", la.lstsq(basis, data, rcond=None)[0].round(4), f"{la.cond(basis.T @ basis):.4f}")
print("trend        ", np.poly1d(np.polyfit(t, data**2, 2).round(4)))
spline = interpolate.CubicSpline(t[::400], model(t, *best)[::400])
print(f"spline error {np.abs(spline(t) - model(t, *best)).max():.3f}, energy {integrate.simpson(data**2, x=t):.5f}")
try:
    la.inv(np.ones((200, 200)))
except la.LinAlgError as error:
    print(repr(error))
