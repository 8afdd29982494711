"""Count the blobs in a synthetic micrograph."""

import numpy as np
from scipy import ndimage

rng = np.random.default_rng(11)
rows, columns = np.mgrid[:256, :256]
image = np.zeros((256, 256), dtype=np.float64)
for row, column, radius in rng.uniform([20, 20, 3], [236, 236, 8], size=(15, 3)):
    image += np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * radius**2))
image += rng.normal(0, 0.05, image.shape)
corner = image[:128, :128]

ndimage.gaussian_filter(image.copy(), 1.5, output=image)
print(f"the view sees the filter: {corner.std():.6f}")
pixels = (255 * (image - image.min()) / np.ptp(image)).astype(np.uint8)

counts = np.bincount(pixels.ravel(), minlength=256)
weight, mass = np.cumsum(counts), np.cumsum(counts * np.arange(256))
with np.errstate(divide="ignore", invalid="ignore"):
    between = (mass[-1] * weight / weight[-1] - mass) ** 2 / (weight * (weight[-1] - weight))
threshold = np.nanargmax(between[:-1])
mask = ndimage.binary_opening(pixels > threshold, iterations=2)
labels, found = ndimage.label(mask)
print("threshold", repr(threshold), "blobs", found, "areas", np.sort(np.bincount(labels.ravel())[1:]))

table = np.zeros(found, dtype=[("label", "i4"), ("row", "f8"), ("peak", "u1")])
for i in range(found):
    inside = labels == i + 1
    table[i] = i + 1, rows[inside].mean().round(2), pixels[inside].max()
print(np.sort(table, order="row")[:4])

palette = rng.integers(0, 256, (found + 1, 3), dtype=np.uint8)
coloured = palette[labels]
coloured[~mask] //= 4
background = np.ma.masked_array(image, mask)
print(coloured.shape, coloured.sum(axis=(0, 1)), f"{background.mean():.6f}", background.count())
