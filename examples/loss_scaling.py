"""Train a small network in float16, in plain NumPy, with a loss scale that adapts.

Small gradients vanish in float16, so the loss is scaled up first. Too large a scale overflows
somewhere in the backward pass. One read of the registers a step tells when it has: that update is
skipped and the scale halved. No gradient is scanned, and the read is a step's only wait for a GPU.
"""

from typing import NamedTuple

import numpy as np

import safearray as sa

HIDDEN = 32
LEARNING_RATE = 0.1
FIRST_SCALE = 2.0**24
CLEAN_STEPS_TO_DOUBLE = 50


class Training(NamedTuple):
    weights: list[sa.SafeArray]
    scale: float
    skipped: dict[int, sa.Errors]  # by step


def samples():
    x = np.random.default_rng(0).uniform(-1, 1, (256, 2))
    return x.astype(np.float16), (np.sin(2 * x[:, :1]) + x[:, 1:] / 2).astype(np.float16)


def first_weights():
    rng = np.random.default_rng(1)
    return [rng.normal(0, 0.5, shape).astype(np.float32) for shape in [(2, HIDDEN), (HIDDEN, 1)]]


def loss(weights, x, y):
    return np.mean((np.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


def scaled_gradients(weights, x, y, scale):
    """The gradients of `scale` times the loss, computed in float16."""
    w1, w2 = (w.astype(np.float16) for w in weights)
    hidden = np.tanh(x @ w1)
    error = (hidden @ w2 - y).astype(np.float32)
    d_output = (error * (2 * scale / len(x))).astype(np.float16)
    d_hidden = (d_output @ w2.T) * (1 - hidden * hidden)
    return [x.T @ d_hidden, hidden.T @ d_output]


def train(weights, x, y, steps):
    scale, clean_steps, skipped = FIRST_SCALE, 0, {}
    for step in range(steps):
        gradients = scaled_gradients(weights, x, y, scale)
        if errors := sa.errors(gradients):
            skipped[step], scale, clean_steps = errors, scale / 2, 0
            continue
        weights = [
            w - (LEARNING_RATE / scale) * g.astype(np.float32)
            for w, g in zip(weights, gradients, strict=True)
        ]
        clean_steps += 1
        if clean_steps % CLEAN_STEPS_TO_DOUBLE == 0:
            scale *= 2
    return Training(weights, scale, skipped)


def main(device, steps=200):
    x, y, *weights = (sa.asarray(a, device=device) for a in (*samples(), *first_weights()))
    training = train(weights, x, y, steps)
    before, after = (float(loss(each, x, y)) for each in (weights, training.weights))
    print(f"Loss on {x.device}: {before:.4f} at first, {after:.4f} after {steps} steps.")
    print(f"Skipped steps {list(training.skipped)}; the scale is now {training.scale:.0f}.")
    print(f"The first was skipped for:\n{training.skipped[0].first}")
    return training


if __name__ == "__main__":
    from hardware import best_device

    main(best_device())
