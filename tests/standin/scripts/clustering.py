"""k-means and principal components by hand, beside scikit-learn's."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, confusion_matrix

X, truth = make_blobs(n_samples=8000, n_features=8, centers=4, cluster_std=3.0, random_state=0)
X = (X - X.mean(axis=0)) / X.std(axis=0)

rng = np.random.default_rng(1)
start = X[rng.choice(len(X), 4, replace=False)]
centres = start.copy()
for iteration in range(50):
    distances = ((X[:, np.newaxis, :] - centres[np.newaxis]) ** 2).sum(axis=2)
    labels = distances.argmin(axis=1)
    moved = np.array([X[labels == k].mean(axis=0) for k in range(4)])
    if np.allclose(moved, centres):
        print("converged after", iteration)
        break
    centres = moved

print(f"inertia {distances.min(axis=1).sum():.4f}")
theirs = KMeans(4, init=start, n_init=1, tol=0).fit(X)
print(f"scikit-learn {theirs.inertia_:.4f}, agreement {adjusted_rand_score(labels, theirs.labels_):.4f}")
print(confusion_matrix(truth, labels))

values, vectors = np.linalg.eigh(np.cov(X, rowvar=False))
projected = X @ vectors[:, ::-1][:, :2]
np.set_printoptions(precision=4, suppress=True)
print(values[::-1] / values.sum())
print(np.allclose(np.abs(projected), np.abs(PCA(2).fit_transform(X))))
