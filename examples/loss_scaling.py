"""Train a small network in float16, in plain NumPy, with a loss scale that adapts.

Small gradients vanish in float16, so the loss is scaled up first. Too large a scale overflows
somewhere in the backward pass. The gradients' histories tell when it has: that update is skipped
and the scale halved. No gradient is scanned, and the device decides, so the loop never waits.
"""

from dataclasses import dataclass

import numpy as np

import safearray as sa

HIDDEN = 32
LEARNING_RATE = 0.1
FIRST_SCALE = 2.0**24
CLEAN_STEPS_TO_DOUBLE = 50


@dataclass
class Training:
    """A replayed step runs no Python, so all its state is in arrays that it updates in place."""

    weights: list[sa.SafeArray]
    scale: sa.SafeArray
    clean_steps: sa.SafeArray
    skipped_steps: sa.SafeArray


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


def update(training, x, y):
    gradients = scaled_gradients(training.weights, x, y, training.scale)
    skips = sa.has_faults(gradients)
    sa.clear_errors(gradients)  # either they have no faults, or they go unused
    for w, g in zip(training.weights, gradients, strict=True):
        w -= LEARNING_RATE / training.scale * np.where(skips, 0, g)
    training.skipped_steps += skips
    training.clean_steps[...] = np.where(skips, 0, training.clean_steps + 1)
    doubles = training.clean_steps % CLEAN_STEPS_TO_DOUBLE == 0
    training.scale *= np.where(skips, 0.5, np.where(doubles, 2, 1))


def start(weights):
    values = np.float32(FIRST_SCALE), 0, 0
    counters = (sa.asarray(value, device=weights[0].device) for value in values)
    return Training([w.copy() for w in weights], *counters)


def main(device, steps=200):
    x, y, *weights = (sa.asarray(a, device=device) for a in (*samples(), *first_weights()))
    training = start(weights)
    step = sa.capture(update, training, x, y)
    with sa.watch() as watch:
        for _ in range(steps):
            step()
    before, after = (float(loss(each, x, y)) for each in (weights, training.weights))
    print(f"Loss on {x.device}: {before:.4f} at first, {after:.4f} after {steps} steps.")
    print(f"Skipped {training.skipped_steps} steps; the scale is now {training.scale:.0f}.")
    print(f"The first was skipped for:\n{watch.errors.first}")
    return training


if __name__ == "__main__":
    from hardware import best_device

    main(best_device())
