"""Runs every call case on every device, against NumPy. `harness.py` describes the cases."""

import sys
import warnings
from contextlib import nullcontext

import numpy as np
import pytest

import safearray as sa
from safearray._routines.registry import FUNCTIONS, Group
from safearray._status.policy import recorded_as
from tests.assertions import host
from tests.backends.cuda.support import always_waits
from tests.emulator import monitor
from tests.routines.harness import all_cases

CALLS = [
    pytest.param(case, device, id=f"{case}-{device}-")
    for case in all_cases()
    for device in ("cpu", "emulated", "gpu")
    if device != "emulated" or case.expected.emulated
]
# These give values away as text or files. No other function may warn of its arguments' faults.
EXPORTERS = {np.array2string, np.array_repr, np.array_str}
EXPORTERS |= {np.save, np.savetxt, np.savez, np.savez_compressed}


@pytest.mark.parametrize(("case", "device"), CALLS, indirect=["device"])
def test_call(case, device, xp):
    if case.expected.raises:
        with pytest.raises(case.expected.raises):
            run_numpy(case)
        check_refusal(case, device, case.expected.raises)
    elif case.expected.cpu_only and device != "cpu":
        check_refusal(case, device, NotImplementedError, "to_device")
    else:
        check_results(case, device)
        check_histories(case, device)
        if xp is sys.modules.get("cupy") and not case.expected.waits:
            assert not always_waits(xp, lambda: bind(case, device)[0])


def run_numpy(case):
    call, arrays = case.bind(lambda array: array)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return call(), arrays


def bind(case, device, marked=False):
    """If `marked`, each array holds one fault, whose op is the array's number."""
    call, arrays = case.bind(lambda array: sa.asarray(array, device=device))
    for number, x in enumerate(arrays if marked else ()):
        with recorded_as(str(number)):
            x._storage.add((sa.asarray(np.ones(1)) / 0)._storage.history)
    return call, arrays


def marks(x):
    return {int(fault.op) for fault in x.errors if fault.op.isdigit()}


def leaves(result):
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


def tracked(result):
    return [leaf for leaf in leaves(result) if isinstance(leaf, sa.SafeArray)]


def written_by_numpy(case, after):
    """The numbers of the arrays that are `out=`, or whose values NumPy changed."""
    before = case.bind(lambda array: array)[1]
    originals = [leaf for leaf in leaves([case.args, *case.kwargs.values()]) if is_array(leaf)]
    outs = leaves(case.kwargs.get("out"))
    return [
        number
        for number, (original, old, new) in enumerate(zip(originals, before, after, strict=True))
        if old.tobytes() != new.tobytes() or any(original is out for out in outs)
    ]


def is_array(value):
    return isinstance(value, np.ndarray)


def check_refusal(case, device, error, match=None):
    call, arrays = bind(case, device, marked=True)
    with pytest.raises(error, match=match):
        call()
    for number, (x, original) in enumerate(zip(arrays, case.bind(np.asarray)[1], strict=True)):
        assert host(x).tobytes() == original.tobytes()
        assert [fault.op for fault in x.errors] == [str(number)]


def check_results(case, device):
    expected, numpy_arrays = run_numpy(case)
    call, arrays = bind(case, device)
    waits = monitor.waits
    result = call()
    assert case.expected.waits or monitor.waits == waits, "it waited for the device"

    got = to_numpy(result, expected, case, device)
    if case.expected.compare:
        case.expected.compare(got, expected)
    else:
        for ours, theirs in zip(leaves(got), leaves(expected), strict=True):
            assert_close(ours, theirs, case.expected)

    written = written_by_numpy(case, numpy_arrays)
    for number, (x, theirs) in enumerate(zip(arrays, numpy_arrays, strict=True)):
        if number not in written:
            assert host(x).tobytes() == theirs.tobytes(), f"array {number} was changed"
            assert not x.errors
        elif not case.expected.compare:
            assert_close(host(x), theirs, case.expected)
    outputs = tracked(result) + [arrays[number] for number in written]
    assert {(f.kind, f.op) for x in outputs for f in x.errors} == set(case.expected.faults)

    if case.expected.views:
        for ours, theirs in zip(leaves(result), leaves(expected), strict=True):
            if isinstance(ours, sa.SafeArray) and ours.size:
                check_sharing(ours, theirs, arrays, numpy_arrays)
    if is_array(case.kwargs.get("out")):
        assert any(result is arrays[number] for number in written), "it did not return `out`"


def to_numpy(result, expected, case, device):
    """The result on the host, once its types, shapes and dtypes have been found right."""
    if isinstance(expected, list | tuple):
        assert type(result) is type(expected)
        parts = [to_numpy(*pair, case, device) for pair in zip(result, expected, strict=True)]
        return expected._make(parts) if hasattr(expected, "_make") else type(expected)(parts)
    if isinstance(expected, np.ndarray | np.generic):
        assert isinstance(result, sa.SafeArray), f"got {type(result)}"
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert result._scalar == isinstance(expected, np.generic), "scalar or 0-d array"
    elif isinstance(result, sa.SafeArray):  # a Python scalar could not hold the history
        assert FUNCTIONS[case.function].group is not Group.METADATA
        assert (result.shape, result.dtype.kind) == ((), np.asarray(expected).dtype.kind)
    else:
        assert type(result) is type(expected)
        return result
    assert result.device.startswith(device)
    return host(result)


def assert_close(got, expected, expectations):
    if not is_array(got):
        assert got == expected
    elif got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected)
    else:
        wide = np.complex128 if got.dtype.kind == "c" else np.float64
        got, expected = got.astype(wide), np.asarray(expected).astype(wide)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        atol = expectations.atol + (expectations.rtol and expectations.rtol * scale)
        np.testing.assert_allclose(got, expected, rtol=0, atol=atol)


def check_sharing(result, expected, arrays, numpy_arrays):
    for number, (x, theirs) in enumerate(zip(arrays, numpy_arrays, strict=True)):
        is_view = is_array(expected) and np.may_share_memory(expected, theirs)
        assert (result._storage is x._storage) == is_view, f"the register of array {number}"
        if x.size:
            assert x._backend.is_view(result._raw, x._raw) == is_view, f"array {number}'s memory"


def exports(case):
    reads_a_scalar = case.function is np.min_scalar_type and not np.ndim(case.args[0])
    return reads_a_scalar or case.function in EXPORTERS


def check_histories(case, device):
    written = written_by_numpy(case, run_numpy(case)[1])
    call, arrays = bind(case, device, marked=True)
    with pytest.warns(sa.NumericsWarning) if exports(case) else nullcontext():
        result = call()
    outputs = tracked(result) + [arrays[number] for number in written]
    for number, x in enumerate(arrays):
        assert number in written or marks(x) == {number}, f"array {number}'s history changed"
    if outputs:
        inherited = set(range(len(arrays))) - set(case.expected.ignores)
        assert set().union(*map(marks, outputs)) == inherited
        assert not inherited or all(map(marks, outputs)), "a result has no history"
