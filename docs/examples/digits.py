"""Train a small convolutional network on scikit-learn's 8x8 digits, on the GPU if there is one.

There is no autograd: ``gradients`` calls each layer's ``_backward`` function, from the loss to the image.
"""

import importlib.util
import math
import time

import numpy as np

import baracuda as bc
from baracuda import dnn

EPOCHS, BATCH, HELD_OUT = 4, 50, 447
LEARNING_RATE, MOMENTUM, DROPOUT = 0.05, 0.9, 0.2


class Network:
    """Convolution, batch norm, ReLU; convolution, ReLU, max pooling; dropout, and a linear layer."""

    def __init__(self, rng: bc.random.Generator) -> None:
        def weights(*shape: int) -> bc.DeviceArray:
            return rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))

        def filled(count: int, value: float) -> bc.DeviceArray:
            return bc.full(count, value, np.float32)

        self.rng = rng
        self.first = [weights(8, 1, 3, 3)]
        self.norm = [filled(8, 1), filled(8, 0)]
        self.running = [filled(8, 0), filled(8, 1)]
        self.second = [weights(16, 8, 3, 3), filled(16, 0)]
        self.last = [weights(10, 16 * 4 * 4), filled(10, 0)]
        self.parameters = self.first + self.norm + self.second + self.last

    def predict(self, images: bc.DeviceArray) -> bc.DeviceArray:
        x = dnn.conv2d(images, *self.first, padding=1)
        x = dnn.relu(dnn.batch_norm(x, *self.running, *self.norm))
        x = dnn.max_pool2d(dnn.relu(dnn.conv2d(x, *self.second, padding=1)), 2)
        return dnn.linear(x.reshape(len(x), -1), *self.last).argmax(axis=1)

    def gradients(self, images: bc.DeviceArray, labels: np.ndarray) -> tuple[bc.DeviceArray, list[bc.DeviceArray]]:
        """Return the loss, and its gradient for each of the parameters."""
        a = dnn.conv2d(images, *self.first, padding=1)
        b, statistics = dnn.batch_norm(a, *self.running, *self.norm, training=True, save=True)
        c = dnn.relu(b)
        d = dnn.conv2d(c, *self.second, padding=1)
        e = dnn.relu(d)
        pooled, places = dnn.max_pool2d(e, 2, save=True)
        f = pooled.reshape(len(images), -1)
        g, mask = dnn.dropout(f, DROPOUT, seed=self.rng, save=True)
        logits = dnn.linear(g, *self.last)
        loss = dnn.cross_entropy(logits, labels)

        grad = dnn.cross_entropy_backward(1, logits, labels)
        grad, *last = dnn.linear_backward(grad, g, *self.last)
        grad = dnn.dropout_backward(grad, f, DROPOUT, saved=mask)
        grad = dnn.max_pool2d_backward(grad.reshape(pooled.shape), e, 2, saved=places)
        grad = dnn.relu_backward(grad, d)
        grad, *second = dnn.conv2d_backward(grad, c, *self.second, padding=1)
        grad = dnn.relu_backward(grad, b)
        grad, *norm = dnn.batch_norm_backward(grad, a, *self.running, *self.norm, training=True, saved=statistics)
        _, first, _ = dnn.conv2d_backward(grad, images, *self.first, padding=1, skip="input")
        return loss, [first, *norm, *second, *last]


def main() -> None:
    from sklearn.datasets import load_digits

    digits, shuffler = load_digits(), np.random.default_rng(0)
    images, labels = bc.asarray(digits.images[:, None] / 16, np.float32), digits.target
    held_out, training = np.split(shuffler.permutation(len(labels)), [HELD_OUT])

    start = time.perf_counter()
    network = Network(bc.random.default_rng(0))
    velocities = [bc.zeros_like(each) for each in network.parameters]
    for epoch in range(EPOCHS):
        rate = LEARNING_RATE * (1 - epoch / EPOCHS)
        for batch in shuffler.permutation(training).reshape(-1, BATCH):
            loss, gradients = network.gradients(images[batch], labels[batch])
            for parameter, velocity, gradient in zip(network.parameters, velocities, gradients, strict=True):
                velocity[...] = MOMENTUM * velocity + gradient
                parameter -= rate * velocity
        print(f"epoch {epoch + 1}: loss {float(loss):.3f}")

    accuracy = float((network.predict(images[held_out]) == labels[held_out]).mean())
    print(f"{accuracy:.1%} of {HELD_OUT} held-out digits, after {time.perf_counter() - start:.1f} s on {images.device}")
    assert accuracy > 0.95


if __name__ == "__main__":
    if importlib.util.find_spec("sklearn") is None:
        print("The digits come with scikit-learn: pip install scikit-learn")
    else:
        main()
