"""Calls of the composed functions. `test_composed_faults.py` has the calls that make faults."""

import numpy as np
from numpy.polynomial import polynomial as series

from tests.routines.harness import Case, flags, floats, integers

# The first to dispatch `numpy.polynomial`'s functions, and to refuse weights that are all zero.
NUMPY_2_4 = np.lib.NumpyVersion(np.__version__) >= "2.4.0"
NAN, INF = np.nan, np.inf
SPECIAL = np.array([NAN, INF, -INF, 0.0, 1e308, -1e308])
GAPPY = np.where(integers(3, 7) < 3, NAN, floats(3, 7))
COMPLEX = floats(4, dtype=complex)
METHODS = """
    inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull
    linear median_unbiased normal_unbiased lower higher midpoint nearest
""".split()  # noqa: SIM905


def positive(*shape):
    return abs(floats(*shape, seed=1))


def near(function, /, *args, **kwargs):
    return Case(function, *args, **kwargs).expect(rtol=1e-13)


def rough(function, /, *args, **kwargs):
    """A call in a dtype for which the emulator would have to build more kernels."""
    return Case(function, *args, **kwargs).expect(rtol=1e-5, emulated=False)


def refused(error, function, /, *args, **kwargs):
    return Case(function, *args, **kwargs).expect(raises=error)


COMPARISONS = [
    Case(np.isclose, SPECIAL[:, None], SPECIAL),
    Case(np.isclose, SPECIAL, SPECIAL, equal_nan=True),
    Case(np.isclose, floats(5), 1, positive(5), positive(1)),
    rough(np.isclose, 1.0, floats(5, dtype="f4"), atol=0.5),
    rough(np.isclose, integers(5, dtype="u1"), integers(5, dtype="u1", seed=1), atol=2),
    rough(np.isclose, COMPLEX, COMPLEX + 1e-7),
    rough(np.isclose, flags(4), True),
    refused(ValueError, np.isclose, floats(2), floats(3)),
    Case(np.allclose, SPECIAL[1:], SPECIAL[1:]),
    Case(np.allclose, floats(3), [0, 0, 0]),
    Case(np.array_equal, floats(3), floats(3)),
    Case(np.array_equal, SPECIAL, SPECIAL),
    Case(np.array_equal, SPECIAL, SPECIAL, equal_nan=True),
    Case(np.array_equal, floats(3), floats(1, 3)),
    Case(np.array_equal, floats(3), None),
    Case(np.array_equiv, floats(3), np.stack([floats(3)] * 2)),
    Case(np.array_equiv, floats(3), floats(2)),
    Case(np.isposinf, SPECIAL),
    Case(np.isneginf, SPECIAL, out=np.zeros(6, bool)),
    rough(np.isposinf, integers(3)),
    refused(TypeError, np.isneginf, COMPLEX),
    *(Case(f, x) for f in (np.isreal, np.iscomplex) for x in (SPECIAL, np.array([1, 2j]))),
]

POINTWISE = [
    near(np.angle, COMPLEX, deg=True),
    near(np.angle, SPECIAL),
    rough(np.angle, floats(4, dtype="c8"), deg=True),
    near(np.sinc, np.array([0, 0.5, -3.25, NAN])),
    rough(np.sinc, floats(4, dtype="f4")),
    rough(np.sinc, COMPLEX),
    rough(np.sinc, np.array(0)),
    near(np.i0, np.array([0, -2.5, 9, NAN])),
    rough(np.i0, floats(4, dtype="f4")),
    rough(np.i0, np.array(3)),
    refused(TypeError, np.i0, COMPLEX),
    Case(np.nan_to_num, SPECIAL),
    Case(np.nan_to_num, SPECIAL, copy=False, nan=1, posinf=2, neginf=-3),
    Case(np.nan_to_num, SPECIAL, nan=INF, posinf=floats(6)),
    rough(np.nan_to_num, np.array([complex(NAN, INF), complex(1, -INF)], "c8")),
    rough(np.nan_to_num, np.array(INF, "f2")),
    rough(np.nan_to_num, integers(3)),
    refused(TypeError, np.nan_to_num, SPECIAL, copy=False, neginf=1j),
    Case(np.real_if_close, floats(3) + 1e-15j).expect(waits=True),
    Case(np.real_if_close, COMPLEX, tol=1e-3).expect(waits=True),
    Case(np.real_if_close, floats(3)),
    *(
        near(getattr(np.emath, name), x).expect(waits=True, emulated=name == "sqrt")
        for name in ("sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh")
        for x in (np.array([0.25, 0.5, NAN]), np.array([-4.0, 0.5]))
    ),
    rough(np.emath.sqrt, np.array([-4, 9], "i2")).expect(waits=True),
    near(np.emath.logn, 2, floats(4)).expect(waits=True),
    near(np.emath.power, floats(4), 0.5).expect(waits=True),
    rough(np.emath.power, integers(4) + 1, np.array(-2)).expect(waits=True),
]

PRODUCTS = [
    Case(np.outer, floats(2, 2), floats(3)),
    Case(np.outer, floats(2), [1.0, 2.0], out=np.zeros((2, 2))),
    Case(np.linalg.outer, floats(2), floats(3)),
    refused(ValueError, np.linalg.outer, floats(2, 2), floats(3)),
    Case(np.kron, floats(2, 3), floats(2, 1, 2)),
    Case(np.kron, floats(), floats()),
    rough(np.kron, integers(2, 0), integers(2)),
    rough(np.kron, floats(2, dtype="f4"), 2),
    Case(np.cross, floats(4, 3), floats(3)),
    Case(np.cross, floats(3, 2), floats(2, 3), axisa=0, axisc=0),
    rough(np.cross, integers(3, dtype="i1"), floats(3, dtype="f4")),
    refused(ValueError, np.cross, floats(4), floats(3)),
    Case(np.linalg.cross, floats(3, 2), floats(3, 1), axis=0),
    refused(ValueError, np.linalg.cross, floats(4), floats(4)),
    near(np.trace, floats(3, 4), 1),
    near(np.trace, floats(2, 3, 3), axis1=2, axis2=1, out=np.zeros(2)),
    rough(np.trace, integers(3, 3, dtype="i1")),
    refused(ValueError, np.trace, floats(3)),
    rough(np.linalg.trace, floats(2, 3, 3), offset=-1, dtype="f4"),
    near(np.vander, floats(4)),
    near(np.vander, np.array([NAN, INF, 2]), 3, increasing=True),
    Case(np.vander, floats(3), 1),
    rough(np.vander, integers(3, dtype="i1"), 5),
    refused(ValueError, np.vander, floats(2, 2)),
]

DIFFERENCES = [
    Case(np.diff, floats(3, 4)),
    Case(np.diff, floats(4, 3), 2, 0, prepend=0.0, append=floats(2, 3)),
    Case(np.diff, floats(3), 0),
    Case(np.diff, floats(2), 3),
    rough(np.diff, flags(6), 2),
    rough(np.diff, integers(6, dtype="u1")),
    rough(np.diff, floats(4, dtype="f4"), prepend=0),
    refused(ValueError, np.diff, floats(3), -1),
    refused(ValueError, np.diff, floats()),
    Case(np.ediff1d, floats(2, 3)),
    Case(np.ediff1d, floats(3), to_end=np.array([INF, NAN]), to_begin=-0.0),
    refused(TypeError, np.ediff1d, integers(3), to_end=0.5),
    near(np.gradient, floats(3, 4)),
    near(np.gradient, floats(3, 4), 0.5, np.array(2.0), edge_order=2),
    near(np.gradient, floats(2), [0.0, 2.0]),
    *(
        near(np.gradient, f, x, axis=0, edge_order=order)
        for f in (floats(5, 2), np.array([1, 2, NAN, 4, 6]))
        for x in (np.arange(5.0), np.cumsum(positive(5)))
        for order in (1, 2)
    ),
    rough(np.gradient, floats(5, dtype="f4"), np.array([0, 1, 3, 4, 9], "u1")),
    rough(np.gradient, integers(5, dtype="u1"), 2),
    rough(np.gradient, COMPLEX, 1e5),
    refused(ValueError, np.gradient, floats(2), edge_order=2),
    refused(ValueError, np.gradient, floats(4), edge_order=3),
    refused(ValueError, np.gradient, floats(4), floats(3)),
    refused(TypeError, np.gradient, floats(4), 1, 2),
    near(np.trapezoid, floats(3, 4), dx=0.5),
    near(np.trapezoid, floats(3, 4), floats(3), axis=0),
    near(np.trapezoid, floats(4), floats(2, 4)),
    near(np.trapezoid, floats(4), dx=floats(3)),
    near(np.trapezoid, floats(1)),
    rough(np.trapezoid, floats(4, dtype="f4")),
    rough(np.trapezoid, integers(4), integers(4, seed=1)),
    refused(ValueError, np.trapezoid, floats(4), floats(3)),
    near(np.unwrap, 5 * floats(3, 6)),
    near(np.unwrap, np.array([0.0, 2, 0, 7, NAN, 1]), period=4),
    near(np.unwrap, 5 * floats(6, 2), np.array(8.0), 0),
    rough(np.unwrap, 5 * floats(6, dtype="f4")),
    *(rough(np.unwrap, integers(12), period=period) for period in (4, 5, 4.0)),
]

RANGES = [
    near(np.linspace, floats(), 3, 7),
    near(np.linspace, floats(2), floats(3, 1), 4, endpoint=False, retstep=True, axis=-1),
    near(np.linspace, np.zeros(2), [5e-324, 1], 5),
    *(near(np.linspace, floats(2), 1, num) for num in (0, 1)),
    rough(np.linspace, floats(2, dtype="f4"), 1, 5),
    rough(np.linspace, np.array(-3), 4, 5, dtype="i4"),
    rough(np.linspace, floats(), 1j, 3),
    refused(ValueError, np.linspace, floats(), 1, -1),
    refused(TypeError, np.linspace, floats(), 1, 2.0),
    near(np.logspace, floats(), 2, 4),
    near(np.logspace, 0, floats(3, 1), 4, base=positive(2), axis=1),
    rough(np.logspace, floats(2), 2, 4, endpoint=False, dtype="f4"),
    near(np.geomspace, positive(2), 100, 4, axis=1),
    near(np.geomspace, np.array(-0.5), -8, 3, endpoint=False),
    *(near(np.geomspace, np.array(0.5), 8, num) for num in (0, 1)),
    rough(np.geomspace, COMPLEX, 1000j, 4),
    rough(np.geomspace, np.array(1, "f4"), 200, 4, dtype="f4"),
    refused(ValueError, np.geomspace, floats(), 0),
]

AVERAGES = [
    near(np.average, floats(3, 4)),
    near(np.average, floats(3, 4), 1, returned=True, keepdims=True),
    near(np.average, floats(3, 4), weights=positive(3, 4), returned=True),
    near(np.average, floats(2, 3, 4), (2, 0), positive(4, 2), True),
    near(np.average, GAPPY, 0, [1.0, 2.0, 3.0], keepdims=True),
    rough(np.average, integers(4, dtype="i1"), weights=positive(4).astype("f4")),
    rough(np.average, floats(4, dtype="f4"), weights=positive(4).astype("f4")),
    refused(TypeError, np.average, floats(3, 4), weights=positive(4)),
    refused(ValueError, np.average, floats(3, 4), 0, positive(4)),
    near(np.cov, floats(3, 5)),
    near(np.cov, floats(5)),
    near(np.cov, floats(5, 2), floats(5), rowvar=False, bias=True),
    near(np.cov, floats(2, 5), fweights=integers(5) + 1.0, ddof=2),
    near(np.cov, floats(2, 5), fweights=[1, 2, 1, 1, 3], aweights=positive(5)),
    near(np.cov, floats(2, 5), aweights=positive(5), ddof=0),
    near(np.cov, floats(0, 5)),
    rough(np.cov, floats(2, 5, dtype=complex)),
    rough(np.cov, integers(2, 5), dtype="f4"),
    refused(ValueError, np.cov, floats(2, 2, 2)),
    refused(ValueError, np.cov, floats(2, 2), ddof=0.5),
    refused(RuntimeError, np.cov, floats(2, 3), aweights=positive(2)),
    near(np.corrcoef, floats(3, 5)),
    near(np.corrcoef, floats(5)),
    near(np.corrcoef, np.array([1, NAN, 2, 4]), floats(2, 4)),
    rough(np.corrcoef, floats(5, 2, dtype=complex), rowvar=False),
]

QUANTILES = [
    Case(np.median, floats(7)),
    Case(np.median, floats(2, 3, 4), (0, 2), keepdims=True),
    Case(np.median, GAPPY, 0, out=np.zeros(7)),
    Case(np.median, np.array([1, INF, INF])),
    Case(np.median, np.array([1e308] * 3)),
    Case(np.median, floats(0, 2), 1),
    *(rough(np.median, floats(2, 4, dtype=dtype), 1) for dtype in ("i1", "?", "f2", "f4", "c16")),
    refused(np.exceptions.AxisError, np.median, floats(3), 1),
    Case(np.nanmedian, GAPPY),
    Case(np.nanmedian, GAPPY, 1, keepdims=True),
    Case(np.nanmedian, np.array([1e308, NAN])),
    rough(np.nanmedian, integers(2, 4), 1),
    rough(np.nanmedian, GAPPY.astype("f4"), 1),
    *(
        near(function, a, np.linspace(0, 1, 17), 1, method=method)
        for method in METHODS
        for function, a in ((np.quantile, floats(2, 8)), (np.nanquantile, GAPPY))
    ),
    near(np.quantile, floats(2, 3, 4), [[0.1, 0.9]], (2, 0), keepdims=True),
    near(np.quantile, GAPPY, 0.3, 0, out=np.zeros(7)),
    near(np.quantile, floats(0, 2), [0.5], 1),
    rough(np.quantile, floats(6, dtype="f4"), 0.3),
    rough(np.quantile, floats(6, dtype="f4"), [0.3]),
    rough(np.quantile, integers(6), 1),
    rough(np.quantile, integers(6, dtype="u1"), 0.45),
    rough(np.quantile, flags(6), 0.5, method="nearest"),
    near(np.percentile, floats(3, 5), [25, 100], 0),
    near(np.percentile, floats(5), np.array(30.0)),
    near(np.nanpercentile, GAPPY, 40),
    *(
        Case(function, a, q, 1, method="inverted_cdf", weights=weights)
        for function, a, q, weights in (
            (np.quantile, floats(2, 6), np.linspace(0, 1, 9), np.array([0.0, 1, 2, 0, 4, 1])),
            (np.percentile, floats(2, 5), 40, positive(2, 5)),
            (np.nanquantile, GAPPY, [0, 0.4, 1], positive(3, 7)),
        )
    ),
    refused(ValueError, np.quantile, floats(3), 1.5),
    refused(ValueError, np.percentile, floats(3), [50, -1]),
    refused(ValueError, np.quantile, floats(3), 0.5, method="cubic"),
    refused(ValueError, np.quantile, floats(3), 0.5, weights=positive(3)),
    refused(TypeError, np.quantile, COMPLEX, 0.5),
    refused(TypeError, np.quantile, floats(3), [0.3], out=integers(1)),
    refused(IndexError, np.quantile, floats(0), 0.5),
]

POLYNOMIALS = [
    near(np.poly, floats(4)),
    near(np.poly, floats(0)),
    rough(np.poly, integers(3)),
    rough(np.poly, COMPLEX).expect(waits=True),
    rough(np.poly, np.array([1 + 2j, 3, 1 - 2j])).expect(waits=True),
    rough(np.poly, np.array([[2.0, 1], [1, 3]])).expect(waits=True),
    refused(ValueError, np.poly, floats(2, 3)),
    Case(np.polyadd, floats(2), floats(4)),
    Case(np.polysub, floats(3), 1.0),
    near(np.polymul, np.array([0.0, 1, 2]), floats(3)).expect(waits=True),
    near(np.polymul, np.zeros(2), floats(2)).expect(waits=True),
    near(np.polydiv, floats(5), floats(3)).expect(waits=True),
    near(np.polydiv, floats(2), floats(4)).expect(waits=True),
    rough(np.polydiv, np.array([1, 0, -1]), [1, 1]).expect(waits=True),
    *(Case(np.polyder, floats(4), m) for m in (0, 1, 2, 5)),
    rough(np.polyder, integers(4, dtype="i1")),
    refused(ValueError, np.polyder, floats(4), -1),
    Case(np.polyint, floats(3)),
    Case(np.polyint, floats(3), 2, floats(2)),
    rough(np.polyint, floats(3, dtype="f4"), 2, 5),
    refused(ValueError, np.polyint, floats(3), 3, floats(2)),
    Case(np.polyval, floats(4), floats(2, 3)),
    Case(np.polyval, [1.0, 2.0], floats()),
    Case(np.polyval, np.poly1d([1.0, 2.0]), floats(3)),
    Case(np.polyval, floats(3, 2), 1.5),
    rough(np.polyval, integers(3), integers(4, dtype="i1")),
]
if NUMPY_2_4:
    POLYNOMIALS += [
        Case(series.polyval2d, floats(4), floats(4, seed=1), floats(3, 2)),
        Case(series.polyval2d, 1.0, 2.0, floats(2, 2, 3)),
        refused(ValueError, series.polyval2d, floats(4), floats(3), floats(3, 2)),
        Case(series.polygrid2d, floats(4), floats(2, 1), floats(3, 2)),
        rough(series.polygrid2d, 2.0, floats(3, dtype="f4"), floats(1, 2, dtype="f4")),
    ]
if hasattr(series, "polyvalnd"):
    POLYNOMIALS.append(Case(series.polyvalnd, [floats(2), floats(2), floats(2)], floats(2, 3, 2)))

CALLBACKS = [
    Case(np.piecewise, floats(6), [flags(6), flags(6, seed=1)], [1, 2.5, -1]),
    Case(np.piecewise, floats(6), flags(6), [7]),
    Case(np.piecewise, floats(2), [True, False], [7, 8]),
    Case(np.piecewise, floats(), True, [np.negative]).expect(waits=True),
    Case(np.piecewise, floats(6), [floats(6) > 0], [np.multiply, np.add], 2).expect(waits=True),
    near(np.piecewise, floats(6), [floats(6) > 0], [np.sqrt, np.negative]).expect(waits=True),
    refused(ValueError, np.piecewise, floats(6), [flags(6)], [1, 2, 3]),
    near(np.apply_along_axis, np.sum, 1, floats(2, 3, 2)),
    Case(np.apply_along_axis, np.outer, -2, floats(2, 3, 2), [1.0, 2.0]),
    Case(np.apply_along_axis, len, 0, floats(3)),
    refused(ValueError, np.apply_along_axis, np.sum, 1, floats(0, 3)),
    near(np.apply_over_axes, np.sum, floats(2, 3, 4), [0, -1]),
    near(np.apply_over_axes, np.cumsum, floats(2, 3), 1),
    refused(ValueError, np.apply_over_axes, lambda a, axis: a.sum(), floats(2, 3), 0),
]

CASES = [
    *COMPARISONS,
    *POINTWISE,
    *PRODUCTS,
    *DIFFERENCES,
    *RANGES,
    *AVERAGES,
    *QUANTILES,
    *POLYNOMIALS,
    *CALLBACKS,
]
