"""The float16 training loop skips exactly the updates that overflow, and learns."""

import numpy as np

import safearray as sa
from examples import loss_scaling
from tests.assertions import host
from tests.emulator import monitor


def test_it_skips_the_steps_that_numpy_finds_non_finite(device):
    x, y = loss_scaling.samples()
    weights = loss_scaling.first_weights()
    with np.errstate(all="ignore"):
        scales = loss_scaling.FIRST_SCALE / 2.0 ** np.arange(20)
        tries = (loss_scaling.scaled_gradients(weights, x, y, scale) for scale in scales.tolist())
        overflows = [not all(np.isfinite(g).all() for g in gradients) for gradients in tries]
    skips = overflows.index(False)

    x, y, *start = (sa.asarray(a, device=device) for a in (x, y, *weights))
    training = loss_scaling.start(start)
    step, waits = sa.capture(loss_scaling.update, training, x, y), monitor.waits
    with sa.watch() as watch:
        for _ in range(skips + 1):
            step()
    assert monitor.waits == waits

    assert training.skipped_steps == skips > 0 and training.clean_steps == 1
    assert training.scale == scales[skips]
    assert watch.errors.first.kind is sa.Kind.OVERFLOW
    assert not np.array_equal(host(training.weights[0]), weights[0])


def test_it_learns_and_no_fault_reaches_the_weights(device, capsys):
    training = loss_scaling.main(device, steps=60)

    x, y = loss_scaling.samples()
    before = loss_scaling.loss(loss_scaling.first_weights(), x, y)
    assert loss_scaling.loss([host(w) for w in training.weights], x, y) < before / 10
    assert not sa.errors(training.weights)
    assert "skipped for:\noverflow in cast at loss_scaling.py" in capsys.readouterr().out
