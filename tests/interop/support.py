"""Inputs that carry a history, and the comparison of a library's results with NumPy's."""

import numpy as np

import safearray as sa
from tests.assertions import host


def sample(*shape, seed=0):
    """Distinct values between 0.1 and 0.9."""
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape)


def marked(values, device, mark="x"):
    """The values, with a fault in their history that has been noticed and has done no harm."""
    fault = sa.check_numerics(sa.asarray(np.nan, device="cpu"), mark)
    assert fault.errors
    return np.where(np.isnan(fault), sa.asarray(values, device="cpu"), False).to_device(device)


def assert_keeps_history(result, expected, device, *, rtol=1e-6, atol=1e-9):
    """Each result has NumPy's values, is still on the device, and has the mark alone."""
    if isinstance(expected, tuple | list):
        for part, expected_part in zip(result, expected, strict=True):
            assert_keeps_history(part, expected_part, device, rtol=rtol, atol=atol)
        return
    np.testing.assert_allclose(host(result), expected, rtol=rtol, atol=atol, strict=True)
    assert result.device.startswith(device)
    assert [fault.kind for fault in result.errors] == [sa.Kind.NAN_FOUND], result.errors
