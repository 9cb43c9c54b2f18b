"""Broadcasting and memory layout change neither values nor faults, nor which fault is first."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_outputs, assert_values, report
from tests.layouts import broadcastable, seeded, shapes, views
from tests.samples import sprinkled


@pytest.mark.parametrize(
    ("ufunc", "dtypes"),
    [
        (np.divide, ("float32", "float32")),
        (np.divide, ("float16", "float64")),
        (np.floor_divide, ("int8", "int8")),
        (np.sqrt, ("float64",)),
    ],
)
@seeded(40)
@given(data=st.data())
def test_any_layout(device, ufunc, dtypes, data):
    shape = data.draw(shapes)
    operands = [data.draw(views(data.draw(broadcastable(shape)), dtype)) for dtype in dtypes]
    result = ufunc(*[view.on(device) for view in operands])
    assert_outputs(result, reference.elementwise(ufunc, *[view.on_host() for view in operands]))


# name: (shape of the left base, its view, shape of the right base, its view)
LAYOUTS = {
    "odd": ((4099,), np.s_[:], (4099,), np.s_[:]),
    "both misaligned": ((4100,), np.s_[1:], (4100,), np.s_[1:]),
    "differently misaligned": ((4100,), np.s_[1:-2], (4100,), np.s_[3:]),
    "reversed": ((2500,), np.s_[::-1], (5000,), np.s_[::2]),
    "row": ((40, 72), np.s_[:], (72,), np.s_[:]),
    "odd row": ((41, 71), np.s_[:], (71,), np.s_[:]),
    "column": ((40, 72), np.s_[:], (40,), np.s_[:, None]),
    "outer": ((41,), np.s_[:, None], (71,), np.s_[:]),
    "padded rows": ((40, 75), np.s_[:, :72], (40, 80), np.s_[:, 8:]),
    "many axes": ((2, 3, 2, 3, 2, 3, 2), np.s_[:, ::-1, :, ::-1], (2, 1, 2, 1, 2, 1, 2), np.s_[:]),
}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_common_layouts(device, layout, dtype):
    left_shape, left, right_shape, right = LAYOUTS[layout]
    rng = np.random.default_rng(0)
    a, b = sprinkled(rng, left_shape, dtype), sprinkled(rng, right_shape, dtype)
    result = sa.asarray(a, device=device)[left] / sa.asarray(b, device=device)[right]
    assert_outputs(result, reference.elementwise(np.divide, a[left], b[right]))


@pytest.mark.parametrize(("ufunc", "dtype"), [(np.divide, "float32"), (np.divmod, "int64")])
@pytest.mark.parametrize("both", [False, True], ids=["one", "both"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((71, 45), (1, 0)), ((64, 96), (1, 0)), ((2, 70, 41), (0, 2, 1)), ((70, 2, 41), (2, 1, 0))],
)
def test_transposed_operands(device, shape, axes, both, ufunc, dtype):
    rng = np.random.default_rng(1)
    b = sprinkled(rng, shape, dtype)
    a = sprinkled(rng, shape if both else b.transpose(axes).shape, dtype)
    x, y = sa.asarray(a, device=device), sa.asarray(b, device=device)
    if both:
        a, x = a.transpose(axes), x.transpose(axes)
    expected = reference.elementwise(ufunc, a, b.transpose(axes))
    assert_outputs(ufunc(x, y.transpose(axes)), expected)


@pytest.mark.parametrize("position", [0, 3, 4, 2047, 2048, 4095, 4096, 4098])
def test_a_lone_fault_at_the_edge_of_a_vector_or_tile(device, position):
    a = np.ones(4099, "float32")
    a[position] = 0
    x = sa.asarray(a, device=device)
    assert report(x / x) == [(Kind.INVALID, "divide", 1, (position,))]


LARGE_VIEWS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "stepped": lambda x: x[1:, 1::2],
    "flat": lambda x: x.reshape(-1)[1:],
}


@pytest.mark.parametrize("in_place", [False, True], ids=["new", "in place"])
@pytest.mark.parametrize("view", LARGE_VIEWS.values(), ids=LARGE_VIEWS)
@pytest.mark.parametrize(("ufunc", "dtype"), [(np.divide, "float32"), (np.floor_divide, "int64")])
def test_large_arrays_count_and_locate_in_c_order(device, ufunc, dtype, view, in_place):
    a, b = np.full((401, 613), 6, dtype), np.full((401, 613), 2, dtype)
    b[[150, 151, 290, 399], [601, 77, 3, 301]] = 0
    x, y = view(sa.asarray(a, device=device)), view(sa.asarray(b, device=device))
    zeros = np.argwhere(view(b) == 0)
    expected = reference.quietly(ufunc, view(a), view(b))

    result = ufunc(x, y, out=x if in_place else None)

    assert_values(result, expected)
    assert report(result) == [(Kind.DIVIDE_BY_ZERO, ufunc.__name__, len(zeros), tuple(zeros[0]))]


def test_every_element_faulty(device):
    a = np.ones(131_073, "float32")
    a[100_000:] = 0
    assert report(sa.asarray(a, device=device) / 0) == [
        (Kind.DIVIDE_BY_ZERO, "divide", 100_000, (0,)),
        (Kind.INVALID, "divide", 31_073, (100_000,)),
    ]


def test_a_nan_passing_through_hides_no_fault(device):
    a = np.full(120_000, np.nan, "float32")
    a[119_999] = 0
    assert report(sa.asarray(a, device=device) / 0) == [(Kind.INVALID, "divide", 1, (119_999,))]


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 2)])
def test_empty_arrays_are_clean(device, shape):
    x = sa.asarray(np.zeros(shape), device=device)
    assert_clean(x / 0, np.zeros(shape))
    assert_clean(x.astype("int32") // 0, np.zeros(shape, "int32"))
