"""Pickles hold the data and plain faults, under a format version."""

import io
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import safearray as sa
from safearray import _pickle
from tests.assertions import assert_clean, assert_values

STORED = Path(__file__).with_name("format_1.pickle")


def faulty(device):
    return np.sqrt(sa.asarray([6.0, 0.0, -2.0], device=device) / 0)


@pytest.mark.parametrize("protocol", [0, 4, 5])
def test_an_array_keeps_its_values_device_and_history(device, protocol):
    x = faulty(device)
    y = pickle.loads(pickle.dumps(x, protocol))
    assert_values(y, [np.inf, np.nan, np.nan])
    assert (y.device, y.errors, len(y.errors)) == (x.device, x.errors, 3)
    y.clear_errors()
    y[0] = 1
    assert x.errors and float(x[0]) == np.inf


@pytest.mark.parametrize("dtype", [bool, np.int8, ml_dtypes.bfloat16, np.complex64])
def test_dtypes_and_layouts(device, dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    for key in [np.s_[...], np.s_[:, ::-2], np.s_[:0]]:
        x = sa.asarray(values, device=device)[key].T
        assert_clean(pickle.loads(pickle.dumps(x, 5)), values[key].T)


def test_a_scalar_stays_a_scalar(device):
    total = before = pickle.loads(pickle.dumps(sa.asarray([2.0], device=device)[0]))
    total += 1
    assert (float(before), hash(total)) == (2, hash(3))


def test_faults_keep_their_order_among_later_and_earlier_ones():
    first = sa.asarray([1.0]) / 0
    second = np.sqrt(sa.asarray([-1.0]))
    third = sa.asarray([1]) // 0
    total = third + pickle.loads(pickle.dumps(second)) + first
    assert [fault.op for fault in total.errors] == ["divide", "sqrt", "floor_divide"]
    assert (second + pickle.loads(pickle.dumps(second))).errors == second.errors


def test_a_truncated_report_keeps_its_summary():
    scope = {"x": sa.asarray([1]), "np": np}
    exec("x = x // 0\n" * 70 + "x = np.log(x) + np.sqrt(x - 1)", scope)
    errors = pickle.loads(pickle.dumps(scope["x"].errors))
    assert errors == scope["x"].errors
    assert not any(fault.nan or fault.inf for fault in errors)
    assert errors.truncated and errors.nan and errors.inf and sa.Kind.INVALID in errors


def test_data_travels_out_of_band(device):
    x, buffers = sa.ones(10_000, device=device) / 0, []
    stream = pickle.dumps(x, 5, buffer_callback=buffers.append)
    y = pickle.loads(stream, buffers=buffers)
    assert len(stream) < 1000
    assert_values(y, np.full(10_000, np.inf))
    assert (y.device, y.errors) == (x.device, x.errors)
    assert device != "cpu" or np.shares_memory(x.unwrap(), y.unwrap())


def test_a_pickle_names_only_the_loader_and_numpy():
    names = set()

    class Listener(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    x = faulty("cpu")
    Listener(io.BytesIO(pickle.dumps([x, x.errors, x.errors.first]))).load()
    assert {name for name in names if not name.startswith("numpy.")} == {"safearray._pickle.load"}


def test_a_newer_format_is_refused(monkeypatch):
    x = faulty("cpu")
    with monkeypatch.context() as patch:
        patch.setattr(_pickle, "VERSION", 3)
        streams = [pickle.dumps(each) for each in (x, x.errors, x.errors.first)]
    for stream in streams:
        with pytest.raises(pickle.UnpicklingError, match=r"format 3.*up to 2; upgrade safearray"):
            pickle.loads(stream)


def test_format_1_still_loads():
    x, errors, fault = pickle.loads(STORED.read_bytes())
    assert_values(x, np.array([np.inf, np.nan], np.float32))
    assert (x.errors, errors.first) == (errors, fault)
    assert str(errors).splitlines() == [
        "divide by zero in divide at demo.py:1: 1 of 2 elements, first at (0,)",
        "invalid value in divide at demo.py:1: 1 of 2 elements, first at (1,)",
    ]
    assert (errors.kinds, errors.nan, errors.inf, errors.truncated) == (
        sa.Kind.DIVIDE_BY_ZERO | sa.Kind.INVALID,
        *(True, True, False),
    )
    assert (fault.nan, fault.inf, fault.message, fault.chunk) == (False, True, "", None)
    assert (fault.operands, fault.stack, fault.occurrences, fault.first_call) == ((), (), 1, None)
    assert (x + pickle.loads(STORED.read_bytes())[0]).errors.first.occurrences == 1
    assert errors.explain().splitlines()[1:3] == ["  1 faulty call", '  File "demo.py", line 1']


def test_format_2_still_loads():
    x, errors, fault = pickle.loads(STORED.with_name("format_2.pickle").read_bytes())
    assert_values(x, np.array([np.inf, np.nan], np.float32))
    assert (x.errors, errors.first) == (errors, fault)
    assert (fault.operands, fault.occurrences, fault.first_call) == ((1.0, 0.0), 300, 2)
    assert fault.stack == (("demo.py", 2, "step"), ("demo.py", 4, "<module>"))
    assert [(each.kind, each.axis_size) for each in errors][1] == (sa.Kind.OUT_OF_BOUNDS, 2)
    assert (x + x.copy()).errors.first.occurrences == 300


def test_a_fault_keeps_all_that_explains_it(device):
    x = sum(sa.asarray([1j], device=device) / 0 for _ in range(3))
    copy = pickle.loads(pickle.dumps(x))
    assert copy.errors.to_dict() == x.errors.to_dict()
    assert (copy + x).errors.explain() == x.errors.explain()


def test_the_other_objects_of_format_1_still_load():
    stored = STORED.with_name("format_1_others.pickle").read_bytes()
    summary, kind, array_class, error, index_error = pickle.loads(stored)
    assert summary == sa.Summary(3, nan=1, zeros=1, min=0.0, max=1.0)
    assert (kind, array_class) == (sa.Kind.INVALID, sa.SafeArray)
    assert (type(error), error.errors.first.kind) == (sa.NumericsError, sa.Kind.DIVIDE_BY_ZERO)
    assert isinstance(index_error, IndexError)
    assert index_error.errors.kinds == sa.Kind.OUT_OF_BOUNDS
