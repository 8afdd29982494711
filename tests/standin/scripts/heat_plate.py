"""Heat spreading through a plate, by explicit finite differences, with a picture at the end."""

import io

import matplotlib
import numpy as np

matplotlib.use("Agg")
import matplotlib.pyplot as plt

nx, ny, alpha = 240, 200, 0.2
x, y = np.linspace(0, 1.2, nx), np.linspace(0, 1, ny)
X, Y = np.meshgrid(x, y, indexing="ij")
u = np.zeros((nx, ny))
u[(X - 0.6) ** 2 + (Y - 0.5) ** 2 < 0.04] = 100.0
interior = u[1:-1, 1:-1]

history = []
for step in range(60):
    interior += alpha * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * interior)
    u[0, :] = 20.0
    u[-1, :] = u[-2, :]
    if step % 20 == 0:
        history.append(u.copy())
        print(f"step {step:3d}  mean {u.mean():.6f}  probe {u[nx // 2, 60]:.6f}")

gx, gy = np.gradient(u, x, y)
flux = np.hypot(gx, gy)
print("steepest: %.5f" % flux.max())  # noqa: UP031
print(np.round(u[::60, ::50], 3))

fig, (left, right) = plt.subplots(1, 2, figsize=(4, 2), dpi=50)
image = left.imshow(u.T, origin="lower")
lines = left.contour(X, Y, history[-1], levels=4)
right.plot(x, u[:, ny // 2])
fig.savefig(io.BytesIO(), format="png")
print(np.round(image.get_clim(), 4), lines.levels)
