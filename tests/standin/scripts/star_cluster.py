"""A cluster of stars under gravity, with a log in CSV."""

import csv
import sys

import numpy
from scipy.spatial import KDTree


class Cluster:
    softening = 0.1

    def __init__(self, count, seed):
        numpy.random.seed(seed)
        self.mass = numpy.full(count, 1 / count)
        self.position = numpy.random.randn(count, 3)
        self.velocity = 0.3 * numpy.random.randn(count, 3)
        self.velocity -= numpy.average(self.velocity, axis=0, weights=self.mass)

    def separations(self):
        delta = self.position[None, :, :] - self.position[:, None, :]
        return delta, numpy.sqrt(numpy.einsum("ijk,ijk->ij", delta, delta) + self.softening**2)

    def step(self, dt):
        self.position += dt / 2 * self.velocity
        delta, distance = self.separations()
        self.velocity += dt * (delta * (self.mass / distance**3)[..., None]).sum(axis=1)
        self.position += dt / 2 * self.velocity

    @property
    def energy(self):
        potential = -numpy.triu(numpy.outer(self.mass, self.mass) / self.separations()[1], 1).sum()
        return potential + 0.5 * numpy.sum(self.mass * numpy.linalg.norm(self.velocity, axis=1) ** 2)


def main():
    cluster = Cluster(300, seed=5)
    log = csv.writer(sys.stdout, lineterminator="\n")
    log.writerow(["step", "energy", "pairs"])
    for step in range(12):
        cluster.step(0.02)
        if step % 4 == 3:
            log.writerow([step, cluster.energy.round(8), len(KDTree(cluster.position).query_pairs(0.2))])
    numpy.savetxt(sys.stdout, cluster.position[:3], fmt="%9.5f")


if __name__ == "__main__":
    main()
