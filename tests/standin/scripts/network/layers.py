from __future__ import annotations

import numpy as np
import numpy.typing as npt


class Dense:
    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        self.weights = rng.normal(0, np.sqrt(2 / inputs), (inputs, outputs))
        self.bias = np.zeros(outputs)

    def forward(self, x: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
        self.x = x
        return x @ self.weights + self.bias

    def backward(self, gradient: np.ndarray, rate: float) -> np.ndarray:
        passed = gradient.dot(self.weights.T)
        self.weights -= rate * self.x.T @ gradient
        self.bias -= rate * gradient.sum(0)
        return passed


class Relu:
    def forward(self, x):
        self.active = x > 0
        return x * self.active

    def backward(self, gradient, rate):
        return gradient * self.active


def softmax(z):
    from numpy import exp

    e = exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)
