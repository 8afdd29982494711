"""Solvers, models and analyses of data, as their authors write them. ``programs.py`` gives each its inputs."""


def k_means(xp, points, steps=5):
    centres = points[:12].copy()
    for _ in range(steps):
        distances = xp.linalg.norm(points[:, None, :] - centres[None, :, :], axis=2)
        labels = distances.argmin(axis=1)
        moved = xp.stack([points[labels == k].mean(axis=0) for k in range(12)])
        if xp.allclose(moved, centres):
            break
        centres = moved
    return centres


def gaussian_mixture(xp, x, steps=5):
    """Expectation and maximization, with diagonal covariances."""
    n, k = len(x), 6
    means, variances, shares = x[:k].copy(), xp.full((k, x.shape[1]), 0.1), xp.full(k, 1 / k)
    for _ in range(steps):
        log_p = xp.empty((n, k))
        for j in range(k):
            scaled = (x - means[j]) ** 2 / variances[j]
            log_p[:, j] = xp.log(shares[j]) - 0.5 * (scaled.sum(axis=1) + xp.log(2 * xp.pi * variances[j]).sum())
        weights = xp.exp(log_p - log_p.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        counts = weights.sum(axis=0)
        shares = counts / n
        means = weights.T @ x / counts[:, None]
        for j in range(k):
            variances[j] = weights[:, j] @ (x - means[j]) ** 2 / counts[j] + 1e-6
    return means, variances, shares


def bootstrap(xp, x, noise, steps=10):
    """The mean and spread of a correlation over resamples, drawn a hundred at a time."""
    y, found = x + noise, []
    for _ in range(steps):
        picks = xp.random.randint(0, len(x), (100, len(x)))
        a, b = x[picks], y[picks]
        a = a - a.mean(axis=1, keepdims=True)
        b = b - b.mean(axis=1, keepdims=True)
        found.append((a * b).sum(axis=1) / xp.sqrt((a**2).sum(axis=1) * (b**2).sum(axis=1)))
    return xp.percentile(xp.concatenate(found), [2.5, 50, 97.5])


def conjugate_gradient(xp, b, steps=40):
    """A screened Poisson equation, with no matrix."""

    def times_matrix(u):
        v = 4.01 * u
        v[1:] -= u[:-1]
        v[:-1] -= u[1:]
        v[:, 1:] -= u[:, :-1]
        v[:, :-1] -= u[:, 1:]
        return v

    x, r = xp.zeros_like(b), b.copy()
    p, old = r.copy(), xp.sum(r * r)
    for _ in range(steps):
        ap = times_matrix(p)
        alpha = old / xp.sum(p * ap)
        x += alpha * p
        r -= alpha * ap
        new = xp.sum(r * r)
        if xp.sqrt(new) < 1e-30:
            break
        p, old = r + new / old * p, new
    return x


def jacobi(xp, source, steps=40):
    u = xp.zeros_like(source)
    u[0] = 1
    for _ in range(steps):
        new = u.copy()
        new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] + 1e-3 * source[1:-1, 1:-1])
        change = xp.max(xp.abs(new - u))
        u = new
        if change < 1e-9:
            break
    return u


def sinkhorn(xp, x, y, steps=20):
    """The cost of entropic transport between two clouds, in the log domain."""

    def log_sum_exp(a, axis):
        top = a.max(axis=axis, keepdims=True)
        return (top + xp.log(xp.exp(a - top).sum(axis=axis, keepdims=True))).squeeze(axis)

    cost, eps = ((x[:, None, :] - y[None, :, :]) ** 2).sum(axis=2), 0.01
    f, g = xp.zeros(len(x)), xp.zeros(len(y))
    for _ in range(steps):
        before = f
        f = -eps * log_sum_exp((g[None, :] - cost) / eps, 1)
        g = -eps * log_sum_exp((f[:, None] - cost) / eps, 0)
        if xp.abs(f - before).max() < 1e-14:
            break
    return xp.sum(xp.exp((f[:, None] + g[None, :] - cost) / eps) * cost)


def page_rank(xp, sources, targets, steps=20):
    n = len(sources) // 16
    degree = xp.bincount(sources, minlength=n)
    rank = xp.full(n, 1 / n)
    for _ in range(steps):
        share = rank / xp.maximum(degree, 1)
        new = 0.15 / n + 0.85 * (xp.bincount(targets, share[sources], n) + rank[degree == 0].sum() / n)
        change = xp.abs(new - rank).sum()
        rank = new
        if change < 1e-300:
            break
    return rank


def kalman_filter(xp, readings):
    """One target at constant velocity in a plane."""
    f = xp.eye(4) + 0.1 * xp.eye(4, k=2)
    h, q, r = xp.eye(2, 4), 0.01 * xp.eye(4), 0.5 * xp.eye(2)
    x, p = xp.zeros(4), xp.eye(4)
    track = xp.empty((len(readings), 4))
    for t, z in enumerate(readings):
        x = f @ x
        p = f @ p @ f.T + q
        gain = p @ h.T @ xp.linalg.inv(h @ p @ h.T + r)
        x = x + gain @ (z - h @ x)
        p = (xp.eye(4) - gain @ h) @ p
        track[t] = x
    return track


def viterbi(xp, transition, emission):
    """The likeliest path through a hidden Markov model."""
    log_a, log_b = xp.log(transition / transition.sum(axis=1, keepdims=True)), xp.log(emission)
    length, states = emission.shape
    best = log_b[0]
    came_from = xp.zeros((length, states), dtype=int)
    for t in range(1, length):
        scores = best[:, None] + log_a
        came_from[t] = scores.argmax(axis=0)
        best = scores.max(axis=0) + log_b[t]
    path = xp.zeros(length, dtype=int)
    path[-1] = best.argmax()
    for t in range(length - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path, best


def similarity_rows(xp, x, steps=150):
    """A Gaussian kernel between some points and all the others, a row at a time."""
    rows = xp.empty((steps, len(x)))
    for i in range(steps):
        squared = xp.sum((x - x[i]) ** 2, axis=1)
        row = xp.exp(-squared / (2 * squared.mean()))
        rows[i] = row / row.sum()
    return rows


def rolling_signals(xp, noise):
    """Bollinger bands over many series of prices, and what trading on them would have earned."""
    prices = 100 * xp.exp(xp.cumsum(0.02 * (noise - 1), axis=1))
    returns = xp.diff(xp.log(prices), axis=1)

    def rolling_mean(a, window):
        total = xp.cumsum(a, axis=1)
        return (total[:, window:] - total[:, :-window]) / window

    ratios = []
    for window in 10, 20, 50, 100:
        mean = rolling_mean(prices, window)
        spread = xp.sqrt(xp.maximum(rolling_mean(prices**2, window) - mean**2, 1e-12))
        score = (prices[:, window:] - mean) / spread
        position = xp.where(score > 1, -1.0, xp.where(score < -1, 1.0, 0.0))
        earned = position[:, :-1] * returns[:, window:]
        ratios.append(earned.mean(axis=1) / (earned.std(axis=1) + 1e-12))
    return xp.stack(ratios)


def event_histograms(xp, momentum, angle, turn):
    """Cuts on pairs of particles, and the distributions of what passes."""
    pt, eta, phi = 60 * (momentum - 0.45), 5 * (angle - 1), 2 * xp.pi * turn
    mass = xp.sqrt(2 * pt[0] * pt[1] * (xp.cosh(eta[0] - eta[1]) - xp.cos(phi[0] - phi[1])))
    central = (xp.abs(eta) < 2.4).all(axis=0)
    spectra, moments = [], []
    for threshold in 10, 20, 30:
        passed = central & (pt.min(axis=0) > threshold)
        spectra.append(xp.histogram(mass[passed], bins=100, range=(0, 200))[0])
        moments += [mass[passed].mean(), mass[passed].std()]
    plane = xp.histogram2d(eta[0], pt[0], bins=50, range=[[-2.5, 2.5], [0, 65]])[0]
    return xp.stack(spectra), xp.stack(moments), plane


def group_by(xp, keys, amounts):
    """Each shop's mean, spread and largest outlier, after missing values are filled with their shop's mean."""
    amounts = xp.where(amounts > 1.48, xp.nan, amounts)
    shops, shop = xp.unique(keys, return_inverse=True)
    known = ~xp.isnan(amounts)
    counts = xp.bincount(shop[known], minlength=len(shops))
    means = xp.bincount(shop[known], amounts[known], len(shops)) / counts
    amounts[~known] = means[shop[~known]]
    deviation = amounts - means[shop]
    spread = xp.sqrt(xp.bincount(shop, deviation**2) / xp.bincount(shop))
    score = xp.clip(deviation / spread[shop], -3, 3)
    return means, spread, xp.bincount(shop, xp.abs(score) > 1.5)


def small_network(xp, x, labels, w1, w2, steps=20):
    """Two layers, trained by gradient descent with momentum."""
    x, w1, w2 = x - 1, (w1 - 1) / 4, (w2 - 1) / 4
    b1, b2 = xp.zeros_like(w1[0]), xp.zeros_like(w2[0])
    parameters = [w1, b1, w2, b2]
    velocities = [xp.zeros_like(each) for each in parameters]
    rows, losses = xp.arange(len(x)), []
    for _ in range(steps):
        hidden = xp.maximum(x @ w1 + b1, 0)
        scores = hidden @ w2 + b2
        p = xp.exp(scores - scores.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        losses.append(-xp.log(p[rows, labels]).mean())
        p[rows, labels] -= 1
        p /= len(x)
        back = p @ w2.T
        back[hidden <= 0] = 0
        gradients = [x.T @ back, back.sum(axis=0), hidden.T @ p, p.sum(axis=0)]
        for parameter, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
            velocity *= 0.9
            velocity -= 0.1 * gradient
            parameter += velocity
    return w1, w2, xp.stack(losses)


def edge_detection(xp, image):
    """Grey, blurred, differentiated and thresholded."""
    grey = image @ xp.array([0.299, 0.587, 0.114], dtype=image.dtype)
    for _ in range(3):
        padded = xp.pad(grey, 1, mode="edge")
        grey = xp.zeros_like(grey)
        for i, row in enumerate([[1, 2, 1], [2, 4, 2], [1, 2, 1]]):
            for j, weight in enumerate(row):
                grey += weight / 16 * padded[i : i + grey.shape[0], j : j + grey.shape[1]]
    gy, gx = xp.gradient(grey)
    strength = xp.hypot(gx, gy)
    strength /= strength.max()
    strength[strength < strength.mean()] = 0
    return strength
