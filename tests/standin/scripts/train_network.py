"""Train a small network on spirals. Its layers are in a package beside this script."""

import pickle

import numpy as np
from network.layers import Dense, Relu, softmax
from scipy.special import log_softmax

rng = np.random.default_rng(0)
n, classes = 3000, 3
y = np.repeat(np.arange(classes), n // classes)
radius = rng.random(n)
angle = 2 * np.pi * y / classes + 3 * radius + 0.2 * rng.standard_normal(n)
X = np.c_[radius * np.sin(angle), radius * np.cos(angle)]
layers = [Dense(2, 64, rng), Relu(), Dense(64, 64, rng), Relu(), Dense(64, classes, rng)]


def predict(layers, x):
    for layer in layers:
        x = layer.forward(x)
    return x


order = np.arange(n)
for epoch in range(9):
    rng.shuffle(order)
    for batch in np.array_split(order, 3):
        gradient = softmax(predict(layers, X[batch]))
        gradient[np.arange(len(batch)), y[batch]] -= 1
        gradient /= len(batch)
        for layer in reversed(layers):
            gradient = layer.backward(gradient, 0.3)
    if epoch % 2 == 0:
        scores = predict(layers, X)
        loss = -log_softmax(scores, axis=1)[range(n), y].mean()
        print("epoch {}: loss {:.5f}, accuracy {:.2%}".format(epoch, loss, np.mean(scores.argmax(1) == y)))  # noqa: UP032

saved = pickle.dumps(layers)
print(b"baracuda" in saved, np.array_equal(predict(pickle.loads(saved), X).argmax(1), scores.argmax(1)))
