"""`astype`, and the casts that creation and assignment make."""

import itertools

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_faults, assert_values, report
from tests.samples import BFLOAT16, DTYPES, FLOATS, INTEGERS, finfo, special_values

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")

# Each pair is a kernel to compile, so devices get every class of pair and the CPU gets them all.
DEVICE_PAIRS = [
    *itertools.product(FLOATS, INTEGERS),
    *itertools.permutations(FLOATS, 2),
    *itertools.product(["bool", "int32", "uint64"], FLOATS),
    *itertools.product(["int64", "float16", "float64", "complex64"], ["bool"]),
    *itertools.product(["bool", "int64", "float64", "complex128"], ["complex64"]),
    *itertools.product(["complex128"], ["int16", "float32", "float64"]),
    *itertools.permutations(["int8", "uint32", "int64"], 2),
    *[("bool", "int8"), ("uint16", "float16"), ("int64", "float32"), ("complex64", "complex128")],
]


def edges(source, target):
    """The values of `source` that lie nearest to the limits of `target`, on both sides."""
    if target.kind in "iu":
        limits = [np.iinfo(target).min, np.iinfo(target).max]
        marks = [limit + step for limit in limits for step in (-1, -0.5, 0, 0.5, 1)]
    else:
        info = finfo(target)
        half_ulp = 2.0 ** (info.maxexp - info.nmant - 2)
        ties = [1 + float(info.eps) / 2, float(info.smallest_subnormal) / 2]
        marks = [float(info.max), float(info.max) + half_ulp, -float(info.max) - half_ulp, *ties]
    if source.kind in "iu":
        whole = [
            int(mark) + step for mark in marks if np.isfinite(float(mark)) for step in (-1, 0, 1)
        ]
        return np.array(
            [n for n in whole if np.iinfo(source).min <= n <= np.iinfo(source).max], source
        )
    marks = np.array(marks, float).astype(finfo(source).dtype)
    around = [np.nextafter(marks, marks.dtype.type(toward)) for toward in (-np.inf, np.inf)]
    return np.concatenate([marks, *around]).astype(source)


def check_cast(device, source, target):
    source, target = np.dtype(source), np.dtype(target)
    a = special_values(source)
    if "b" not in (source.kind, target.kind):
        a = np.concatenate([a, reference.quietly(edges, source, target)])
    if source.kind == "c" and target.kind not in "bc":
        a = a[np.isfinite(a.imag)]
    x = sa.asarray(a.copy(), device=device)
    values, faults = reference.cast(a, target)

    y = x.astype(target)

    assert_values(y, values, inputs=[a])
    assert_faults(y, faults)
    assert_clean(x, a)


@pytest.mark.parametrize(("source", "target"), DEVICE_PAIRS, ids=str)
def test_every_class_of_cast(device, source, target):
    check_cast(device, source, target)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(DTYPES, DTYPES)), ids=str)
def test_every_pair_on_the_cpu(source, target):
    check_cast("cpu", source, target)


@pytest.mark.parametrize(
    ("value", "dtype", "stored", "kind"),
    [
        (127.9, "int8", 127, None),
        (128.0, "int8", 127, Kind.INVALID),
        (-128.9, "int8", -128, None),
        (-129.0, "int8", -128, Kind.INVALID),
        (-0.9, "uint8", 0, None),
        (-1.0, "uint8", 0, Kind.INVALID),
        (-1.0, "uint64", 0, Kind.INVALID),
        (-(2.0**63), "int64", -(2**63), None),
        (2.0**63, "int64", 2**63 - 1, Kind.INVALID),
        (2.0**63, "uint64", 2**63, None),
        (2.0**64, "uint64", 2**64 - 1, Kind.INVALID),
        (np.nan, "int32", 0, Kind.INVALID),
        (np.nan, "bool", True, None),
        (65519.0, "float16", 65504, None),
        (65520.0, "float16", np.inf, Kind.OVERFLOW),
        (np.inf, "float16", np.inf, None),
        (1e-300, "float32", 0, None),
        (300, "int8", 44, None),
        *[(3.4e38, dtype, np.inf, Kind.OVERFLOW) for dtype in BFLOAT16],
    ],
)
def test_a_lone_boundary_value(device, value, dtype, stored, kind):
    y = sa.asarray([1, value, 1], device=device).astype(dtype)
    assert_values(y, np.array([1, stored, 1], dtype))
    assert report(y) == ([(kind, "cast", 1, (1,))] if kind else [])


def test_a_transposed_cast_names_the_first_element_in_c_order(device):
    a = np.ones((70, 45))
    a[2, 40] = a[60, 3] = np.nan
    y = sa.asarray(a, device=device).T.astype("int32")
    assert_values(y, reference.cast(a.T, "int32")[0])
    assert report(y) == [(Kind.INVALID, "cast", 2, (3, 60))]


def test_a_long_cast(device):
    a = np.ones(150_001)
    a[[70_001, 150_000]] = 1e300
    x = sa.asarray(a, device=device)
    assert report(x.astype("float32")) == [(Kind.OVERFLOW, "cast", 2, (70_001,))]
    assert report(x.astype("int16")) == [(Kind.INVALID, "cast", 2, (70_001,))]


def test_astype_copies_unless_told_not_to(device):
    x = sa.asarray([1.0, 2.0], device=device)
    x.astype("float64")[0] = 5
    x.astype("float64", copy=False)[1] = 7
    assert_clean(x, [1, 7])


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda x, xp: np.astype(x, "float32"), id="np.astype"),
        pytest.param(lambda x, xp: sa.asarray(x, dtype="float32"), id="asarray"),
        pytest.param(lambda x, xp: sa.asarray(x.unwrap(), dtype="float32"), id="asarray-plain"),
        pytest.param(
            lambda x, xp: sa.asarray([1.0, 1e300], dtype="float32", device=x.device),
            id="asarray-list",
        ),
    ],
)
def test_other_spellings_are_checked(device, xp, convert):
    y = convert(sa.asarray([1.0, 1e300], device=device), xp)
    assert_values(y, np.array([1, np.inf], "float32"))
    assert report(y) == [(Kind.OVERFLOW, "cast", 1, (1,))]


def test_assigning_an_array_is_a_checked_cast(device):
    x = sa.asarray([7, 7, 7], dtype="int32", device=device)
    x[:] = sa.asarray([1.9, np.nan, -1e30], device=device)
    assert_values(x, [1, 0, -(2**31)])
    assert report(x) == [(Kind.INVALID, "cast", 2, (1,))]


@pytest.mark.parametrize("key", [0, slice(0, 1), [0]], ids=repr)
@pytest.mark.parametrize(
    ("dtype", "value", "stored", "kind"),
    [
        ("int32", np.nan, 0, Kind.INVALID),
        ("int32", np.inf, 2**31 - 1, Kind.INVALID),
        ("int32", np.float64(-1e30), -(2**31), Kind.INVALID),
        ("int32", 2.9, 2, None),
        ("float32", 1e300, np.inf, Kind.OVERFLOW),
        ("float32", np.nan, np.nan, None),
    ],
)
def test_assigning_a_scalar_is_a_checked_cast(device, key, dtype, value, stored, kind):
    x = sa.asarray([7, 7], dtype=dtype, device=device)
    x[key] = value
    assert_values(x, [stored, 7])
    assert [fault[:3] for fault in report(x)] == ([(kind, "cast", 1)] if kind else [])


@pytest.mark.parametrize("rows", [2, 20_000])
def test_a_value_that_broadcasts_saturates_every_cell(device, rows):
    x = sa.zeros((rows, 3), "i4", device=device)
    x[...] = sa.asarray([1.5, np.nan, 1e30], device=device)
    np.testing.assert_array_equal(x.to_device("cpu").unwrap(), [[1, 0, 2**31 - 1]] * rows)
    assert [(fault.count, fault.index) for fault in x.errors] == [(2 * rows, (0, 1))]


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="new in NumPy 2.4")
def test_same_value_casting_refuses_a_change(device):
    x = sa.asarray([1.0, 300.0], device=device)
    assert x.astype("int16", casting="same_value").tolist() == [1, 300]
    for changed, dtype in (x, "int8"), (x / 7, "float32"):
        with pytest.raises(ValueError, match="same_value"):
            changed.astype(dtype, casting="same_value")
