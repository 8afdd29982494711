"""Simulations on grids and of particles, as their authors write them. ``programs.py`` gives each its inputs."""


def lattice_boltzmann(xp, f, steps=10):
    """Flow past a cylinder on a D2Q9 lattice."""
    ny, nx, _ = f.shape
    cxs, cys = [0, 0, 1, 1, 1, 0, -1, -1, -1], [0, 1, 1, 0, -1, -1, -1, 0, 1]
    weights = [4 / 9, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36]
    vx, vy = xp.array(cxs), xp.array(cys)
    x, y = xp.meshgrid(xp.arange(nx), xp.arange(ny))
    cylinder = (x - nx / 4) ** 2 + (y - ny / 2) ** 2 < (ny / 4) ** 2
    f = f.copy()
    for _ in range(steps):
        for i, (cx, cy) in enumerate(zip(cxs, cys, strict=True)):
            f[:, :, i] = xp.roll(f[:, :, i], cx, axis=1)
            f[:, :, i] = xp.roll(f[:, :, i], cy, axis=0)
        bounced = f[cylinder, :]
        bounced = bounced[:, [0, 5, 6, 7, 8, 1, 2, 3, 4]]

        rho = xp.sum(f, 2)
        ux = xp.sum(f * vx, 2) / rho
        uy = xp.sum(f * vy, 2) / rho
        feq = xp.zeros(f.shape)
        for i, (cx, cy, w) in enumerate(zip(cxs, cys, weights, strict=True)):
            along = cx * ux + cy * uy
            feq[:, :, i] = rho * w * (1 + 3 * along + 9 * along**2 / 2 - 3 * (ux**2 + uy**2) / 2)
        f += -(1.0 / 0.9) * (f - feq)
        f[cylinder, :] = bounced
    return f


def cavity_flow(xp, p, steps=5):
    """The lid-driven cavity, by a projection with twenty Jacobi sweeps a step."""
    p = p * 1e-3
    u, v, b = xp.zeros_like(p), xp.zeros_like(p), xp.zeros_like(p)
    dx = dy = 2 / (p.shape[0] - 1)
    rho, nu, dt = 1.0, 0.1, dx**2
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        b[1:-1, 1:-1] = rho * (
            1 / dt * ((u[1:-1, 2:] - u[1:-1, :-2]) / (2 * dx) + (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dy))
            - ((u[1:-1, 2:] - u[1:-1, :-2]) / (2 * dx)) ** 2
            - 2 * ((u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * dy) * (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * dx))
            - ((v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dy)) ** 2
        )
        for _ in range(20):
            pn = p.copy()
            p[1:-1, 1:-1] = ((pn[1:-1, 2:] + pn[1:-1, :-2]) * dy**2 + (pn[2:, 1:-1] + pn[:-2, 1:-1]) * dx**2) / (
                2 * (dx**2 + dy**2)
            ) - dx**2 * dy**2 / (2 * (dx**2 + dy**2)) * b[1:-1, 1:-1]
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0

        u[1:-1, 1:-1] = (
            un[1:-1, 1:-1]
            - un[1:-1, 1:-1] * dt / dx * (un[1:-1, 1:-1] - un[1:-1, :-2])
            - vn[1:-1, 1:-1] * dt / dy * (un[1:-1, 1:-1] - un[:-2, 1:-1])
            - dt / (2 * rho * dx) * (p[1:-1, 2:] - p[1:-1, :-2])
            + nu * dt / dx**2 * (un[1:-1, 2:] - 2 * un[1:-1, 1:-1] + un[1:-1, :-2])
            + nu * dt / dy**2 * (un[2:, 1:-1] - 2 * un[1:-1, 1:-1] + un[:-2, 1:-1])
        )
        v[1:-1, 1:-1] = (
            vn[1:-1, 1:-1]
            - un[1:-1, 1:-1] * dt / dx * (vn[1:-1, 1:-1] - vn[1:-1, :-2])
            - vn[1:-1, 1:-1] * dt / dy * (vn[1:-1, 1:-1] - vn[:-2, 1:-1])
            - dt / (2 * rho * dy) * (p[2:, 1:-1] - p[:-2, 1:-1])
            + nu * dt / dx**2 * (vn[1:-1, 2:] - 2 * vn[1:-1, 1:-1] + vn[1:-1, :-2])
            + nu * dt / dy**2 * (vn[2:, 1:-1] - 2 * vn[1:-1, 1:-1] + vn[:-2, 1:-1])
        )
        u[0, :] = u[:, 0] = u[:, -1] = 0
        u[-1, :] = 1
        v[0, :] = v[-1, :] = v[:, 0] = v[:, -1] = 0
    return u, v, p


def fdtd(xp, permittivity, steps=30):
    """A pulse in a two-dimensional medium, on Yee's grid, with a probe that is read at every step."""
    n = permittivity.shape[0]
    ez, hx, hy = (xp.zeros_like(permittivity) for _ in range(3))
    probe = xp.zeros(steps)
    for t in range(steps):
        hx[:, :-1] -= 0.4 * (ez[:, 1:] - ez[:, :-1])
        hy[:-1, :] += 0.4 * (ez[1:, :] - ez[:-1, :])
        ez[1:, 1:] += 0.4 / permittivity[1:, 1:] * ((hy[1:, 1:] - hy[:-1, 1:]) - (hx[1:, 1:] - hx[1:, :-1]))
        ez[n // 2, n // 2] += 2.0 ** -(((t - 10) / 4) ** 2)
        probe[t] = ez[n // 2 + 2, n // 2]
    return ez, probe


def shallow_water(xp, bump, steps=10):
    """Lax-Friedrichs, between reflecting walls."""
    h = 1 + 0.1 * bump
    hu, hv = xp.zeros_like(h), xp.zeros_like(h)
    g, ratio = 9.81, 0.02

    def advance(q, fx, fy):
        mean = 0.25 * (q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2])
        return mean - ratio * (fx[1:-1, 2:] - fx[1:-1, :-2]) - ratio * (fy[2:, 1:-1] - fy[:-2, 1:-1])

    for _ in range(steps):
        pressure = 0.5 * g * h**2
        cross = hu * hv / h
        new = advance(h, hu, hv), advance(hu, hu**2 / h + pressure, cross), advance(hv, cross, hv**2 / h + pressure)
        for q, inner, sx, sy in zip((h, hu, hv), new, (1, -1, 1), (1, 1, -1), strict=True):
            q[1:-1, 1:-1] = inner
            q[:, 0], q[:, -1] = sx * q[:, 1], sx * q[:, -2]
            q[0, :], q[-1, :] = sy * q[1, :], sy * q[-2, :]
    return h, hu, hv


def gray_scott(xp, u, v, steps=30):
    def laplacian(a):
        return xp.roll(a, 1, 0) + xp.roll(a, -1, 0) + xp.roll(a, 1, 1) + xp.roll(a, -1, 1) - 4 * a

    u, v = u - 0.5, (v - 0.5) / 4
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v += 0.08 * laplacian(v) + reaction - 0.1 * v
    return u, v


def game_of_life(xp, noise, steps=20):
    alive = (noise < 0.8).astype(xp.uint8)
    for _ in range(steps):
        around = sum(xp.roll(alive, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        alive = ((around == 3) | ((alive == 1) & (around == 2))).astype(xp.uint8)
    return alive


def ising(xp, noise, steps=10):
    """Metropolis sweeps over a checkerboard. The result is the energy of a site."""
    spins = xp.where(noise < 1, -1, 1)
    i, j = xp.indices(spins.shape)
    black = (i + j) % 2 == 0
    for _ in range(steps):
        for colour in black, ~black:
            around = xp.roll(spins, 1, 0) + xp.roll(spins, -1, 0) + xp.roll(spins, 1, 1) + xp.roll(spins, -1, 1)
            cost = 2 * spins * around
            flip = colour & (xp.random.rand(*spins.shape) < xp.exp(-0.3 * cost))
            spins[flip] *= -1
    return -xp.mean(spins * (xp.roll(spins, 1, 0) + xp.roll(spins, 1, 1)))


def mandelbrot(xp, jitter, steps=40):
    n = jitter.shape[0]
    c = xp.linspace(-2, 0.6, n)[None, :] + 1j * xp.linspace(-1.3, 1.3, n)[:, None] + jitter / n
    z = xp.zeros_like(c)
    escape = xp.zeros(c.shape, dtype=int)
    for i in range(steps):
        inside = xp.abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        escape[inside] = i
    return escape


def bouncing_particles(xp, position, velocity, steps=20):
    """Particles that fall in a box, and lose speed at its walls."""
    position, velocity = position - 0.5, velocity - 1
    energy = []
    for _ in range(steps):
        velocity[:, 2] -= 9.81 * 0.01
        position += 0.01 * velocity
        for axis in range(3):
            below, above = position[:, axis] < 0, position[:, axis] > 1
            position[below, axis] = -position[below, axis]
            position[above, axis] = 2 - position[above, axis]
            velocity[below | above, axis] *= -0.9
        energy.append(0.5 * xp.sum(velocity**2))
    return position, xp.stack(energy)


def ray_marching(xp, aim, steps=24):
    """The depth of a sphere above a rippled floor. Rays drop out as they hit or escape."""
    direction = aim - xp.array([1.0, 1.0, 0.0])
    direction /= xp.linalg.norm(direction, axis=1, keepdims=True)
    centre = xp.array([0.0, 0.0, 3.0])
    depth = xp.zeros(len(direction))
    active = xp.ones(len(direction), dtype=bool)
    for _ in range(steps):
        point = direction[active] * depth[active, None]
        sphere = xp.linalg.norm(point - centre, axis=1) - 1
        floor = point[:, 1] + 1 + 0.1 * xp.sin(point[:, 0])
        distance = xp.minimum(sphere, floor)
        depth[active] += distance
        active[active] = (distance > 1e-3) & (depth[active] < 20)
    return depth


def molecular_dynamics(xp, jitter, steps=10):
    """Velocity Verlet for soft spheres in a periodic box, with all pairs at once."""
    n = len(jitter)
    box = (n / 0.3) ** (1 / 3)
    position, velocity = (jitter - 0.5) * box, xp.zeros_like(jitter)

    def forces(position):
        offset = position[:, None, :] - position[None, :, :]
        offset -= box * xp.round(offset / box)
        r2 = (offset**2).sum(axis=-1) + 0.8
        xp.fill_diagonal(r2, xp.inf)
        inverse6 = 1 / r2**3
        strength = 24 * inverse6 * (2 * inverse6 - 1) / r2
        strength[r2 > 9] = 0
        return (strength[:, :, None] * offset).sum(axis=1)

    force = forces(position)
    for _ in range(steps):
        velocity += 0.001 * force
        position = (position + 0.002 * velocity) % box
        force = forces(position)
        velocity += 0.001 * force
    return velocity


def wave_history(xp, start, steps=200):
    """A string's whole motion, a row of the result at a time."""
    u = xp.zeros((steps, len(start)))
    u[0] = u[1] = start
    for t in range(1, steps - 1):
        u[t + 1, 1:-1] = 2 * u[t, 1:-1] - u[t - 1, 1:-1] + 0.25 * (u[t, 2:] - 2 * u[t, 1:-1] + u[t, :-2])
    return u


def lorenz_ensemble(xp, start, steps=20):
    """Runge-Kutta steps for many starting points at once."""

    def slope(state):
        x, y, z = state
        return xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    state, dt = start, 0.005
    for _ in range(steps):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


def spring_chain(xp, coupling, start, steps=200):
    """Runge-Kutta steps for one small linear system, whose path is kept."""
    a = coupling - coupling.T
    y, dt, path = start, 0.01, []
    for _ in range(steps):
        k1 = a @ y
        k2 = a @ (y + 0.5 * dt * k1)
        k3 = a @ (y + 0.5 * dt * k2)
        k4 = a @ (y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path.append(y)
    return xp.stack(path)


def asian_option(xp, spot, steps=50):
    """Paths of a price with a knock-out barrier. The result is the option's value."""
    rng = xp.random.default_rng(1)
    price = 100 + spot
    total, alive = xp.zeros_like(price), xp.ones(len(price), dtype=bool)
    dt = 1 / steps
    for _ in range(steps):
        price = price * xp.exp((0.05 - 0.5 * 0.2**2) * dt + 0.2 * dt**0.5 * rng.standard_normal(len(price)))
        total += price
        alive &= price > 80
    return xp.mean(xp.maximum(total / steps - 100, 0) * alive)


def metropolis(xp, start, steps=30):
    """Many chains in a double well. The results are the second moments, and the share of moves accepted."""

    def log_density(x):
        return -xp.sum((x**2 - 1) ** 2, axis=1)

    x = start.copy()
    density, accepted = log_density(x), 0
    for _ in range(steps):
        proposal = x + xp.random.normal(0, 0.5, x.shape)
        proposed = log_density(proposal)
        accept = xp.log(xp.random.rand(len(x))) < proposed - density
        x[accept] = proposal[accept]
        density[accept] = proposed[accept]
        accepted += accept.mean()
    return (x**2).mean(axis=0), accepted / steps
