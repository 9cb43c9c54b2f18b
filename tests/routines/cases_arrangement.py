"""Calls of the functions that describe, view, move or overwrite values."""

import io
from math import inf, nan

import numpy as np
from numpy.exceptions import AxisError
from numpy.lib.stride_tricks import sliding_window_view

from safearray import Kind
from tests.routines.harness import Case, Plain, flags, floats, integers

POINT, VECTOR, MATRIX, SQUARE, CUBE = (
    floats(),
    floats(6),
    floats(2, 3),
    floats(3, 3),
    floats(2, 3, 4),
)
EMPTY, SINGLES, COMPLEX = floats(0), floats(6, dtype="f4"), floats(6, dtype=complex)
COUNTS, TABLE = integers(12, below=5), integers(6, 2, below=2)
SPECIAL = np.array([2, -nan, inf, 0, nan, -inf, 2, -1])
HUGE = np.array([1, 1e300])
MASK = np.array([True, False, True, True, False, True])


def waiting(*cases):
    return [case.expect(waits=True) for case in cases]


def refused(error, *cases):
    return [case.expect(raises=error) for case in cases]


def overflowing(*cases, **expectations):
    return [
        case.expect(faults=[(Kind.OVERFLOW, case.function.__name__)], **expectations)
        for case in cases
    ]


def anything(got, expected):
    """The values are unspecified; the harness still compares types, shapes and dtypes."""


def same_elements(got, expected):
    np.testing.assert_array_equal(np.sort(got), np.sort(expected))


def partitioned_at(k, values=None):
    def compare(got, expected):
        got, expected = (x if values is None else values[x] for x in (got, expected))
        same_elements(got[:k], expected[:k])
        same_elements(got[k], expected[k]) if got.ndim > 1 else same_elements(
            got[[k]], expected[[k]]
        )
        same_elements(got, expected)

    return compare


def pad_with_axis(line, widths, axis, options):
    line[: widths[0]] = axis + options["offset"]


METADATA = [
    *(Case(f, MATRIX) for f in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj)),
    Case(np.size, MATRIX, axis=1),
    Case(np.iscomplexobj, COMPLEX),
    Case(np.can_cast, VECTOR, "f4"),
    Case(np.common_type, SINGLES, COUNTS),
    Case(np.result_type, SINGLES, 1.0, "i1"),
    Case(np.min_scalar_type, VECTOR),
    Case(np.may_share_memory, VECTOR, VECTOR),
    Case(np.shares_memory, VECTOR, EMPTY),
    *waiting(
        Case(np.min_scalar_type, np.array(300)),
        Case(np.array2string, MATRIX, precision=2),
        Case(np.array_repr, SINGLES),
        Case(np.array_str, MATRIX),
        *(Case(f, io.BytesIO(), MATRIX) for f in (np.save, np.savetxt)),
        *(Case(f, io.BytesIO(), MATRIX, v=VECTOR) for f in (np.savez, np.savez_compressed)),
    ),
    *(
        case.expect(ignores=[0])
        for case in [
            Case(np.diag_indices_from, SQUARE),
            Case(np.tril_indices_from, MATRIX, 1),
            Case(np.triu_indices_from, MATRIX, k=-1),
            Case(np.empty_like, MATRIX, "i1").expect(compare=anything),
            Case(np.zeros_like, MATRIX.T),
            Case(np.zeros_like, POINT),
            Case(np.zeros_like, MATRIX, dtype=bool, shape=4),
            Case(np.ones_like, MATRIX, shape=()),
            Case(np.full_like, COUNTS, 2.7),
            Case(np.full_like, MATRIX, floats(3)),
            Case(np.full_like, VECTOR, nan),
            *overflowing(Case(np.full_like, SINGLES, 1e300)),
        ]
    ),
    *refused(ValueError, Case(np.diag_indices_from, MATRIX), Case(np.full_like, MATRIX, VECTOR)),
]

VIEWS = [
    Case(np.reshape, VECTOR, (3, -1)),
    Case(np.reshape, MATRIX.T, 6),
    Case(np.reshape, MATRIX, 6, copy=True),
    *(Case(np.ravel, x, order) for x in (MATRIX, MATRIX.T) for order in "CFAK"),
    Case(np.ravel, POINT),
    Case(np.squeeze, floats(1, 3, 1)),
    Case(np.squeeze, floats(1, 3, 1), axis=-1),
    Case(np.squeeze, floats(1)),
    Case(np.expand_dims, MATRIX.T, [0, 2]),
    *(Case(f, POINT, VECTOR, MATRIX) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)),
    Case(np.atleast_2d, VECTOR),
    Case(np.transpose, CUBE),
    Case(np.transpose, CUBE, (1, -1, 0)),
    Case(np.transpose, POINT),
    Case(np.moveaxis, CUBE, [0, 1], [-1, 0]),
    Case(np.rollaxis, CUBE, 2, 1),
    Case(np.swapaxes, CUBE, 0, -1),
    Case(np.matrix_transpose, CUBE),
    Case(np.linalg.matrix_transpose, CUBE),
    *(Case(np.flip, CUBE, axis) for axis in (None, -1, (0, 1))),
    Case(np.flip, POINT),
    Case(np.fliplr, MATRIX),
    Case(np.flipud, MATRIX),
    *(Case(np.rot90, CUBE, k, (2, 0)) for k in range(-1, 3)),
    Case(np.diagonal, CUBE, -1, 2, 1),
    Case(np.diagonal, MATRIX, 5),
    Case(np.linalg.diagonal, CUBE, offset=1),
    *(Case(f, x) for f in (np.real, np.imag) for x in (COMPLEX, VECTOR, floats(dtype="c8"))),
    Case(np.broadcast_to, VECTOR, (2, 6)),
    Case(np.broadcast_to, POINT, 3),
    Case(np.broadcast_arrays, floats(3, 1), VECTOR),
    Case(sliding_window_view, MATRIX, (2, 2)),
    Case(sliding_window_view, CUBE, (2, 2), axis=(-1, 2)),
    Case(np.split, CUBE, 2, axis=-1),
    Case(np.split, VECTOR, [4, 2, -1, 9]),
    Case(np.array_split, VECTOR, 4),
    Case(np.hsplit, VECTOR, 3),
    Case(np.hsplit, MATRIX, [1]),
    Case(np.vsplit, MATRIX, 2),
    Case(np.dsplit, CUBE, 2),
    Case(np.unstack, CUBE, axis=1),
    Case(np.unstack, VECTOR),
    Case(np.ix_, COUNTS, COUNTS[:2]),
    *waiting(
        Case(np.ix_, MASK, COUNTS),
        *(Case(np.trim_zeros, np.array([0, 0, 1.0, 0, 2, 0]), trim) for trim in ("fb", "F", "b")),
        Case(np.trim_zeros, np.pad(MATRIX, 1)),
        Case(np.trim_zeros, np.zeros(3)),
    ),
    *refused(
        ValueError,
        Case(np.reshape, VECTOR, 4),
        Case(np.squeeze, MATRIX, 0),
        Case(np.moveaxis, CUBE, [0, 0], [1, 2]),
        Case(np.matrix_transpose, VECTOR),
        Case(np.fliplr, VECTOR),
        Case(np.rot90, MATRIX, axes=(0, 0)),
        Case(np.diagonal, MATRIX, 0, 1, 1),
        Case(np.broadcast_to, MATRIX, (3, 3)),
        Case(np.broadcast_to, POINT, -1),
        Case(np.broadcast_arrays, MATRIX, VECTOR),
        Case(sliding_window_view, VECTOR, 7),
        Case(np.split, VECTOR, 4),
        Case(np.vsplit, VECTOR, 2),
        Case(np.unstack, POINT),
        Case(np.ix_, TABLE),
        Case(np.trim_zeros, VECTOR, "x"),
    ),
    *refused(AxisError, Case(np.swapaxes, MATRIX, 0, 2), Case(np.flip, MATRIX, 2)),
]

JOINS = [
    Case(np.concatenate, [MATRIX, SQUARE]),
    Case(np.concatenate, (MATRIX, TABLE.T), axis=-1),
    Case(np.concatenate, [SINGLES, 2.0], axis=None),
    Case(np.concatenate, [VECTOR, [1, 2], EMPTY]),
    Case(np.concatenate, [VECTOR] * 9),
    Case(np.concatenate, CUBE),
    Case(np.concatenate, [VECTOR, VECTOR], out=floats(12, seed=1)),
    Case(np.stack, [MATRIX, MATRIX + 1], axis=-1),
    Case(np.stack, [POINT, 3]),
    Case(np.hstack, [POINT, VECTOR]),
    Case(np.hstack, [MATRIX, MATRIX]),
    Case(np.vstack, [MATRIX, floats(3)]),
    Case(np.dstack, [MATRIX, MATRIX]),
    Case(np.column_stack, [floats(2), MATRIX]),
    Case(np.append, SINGLES, 1.5),
    Case(np.append, MATRIX, SQUARE, axis=0),
    Case(np.block, [[MATRIX, floats(2, 1)], [floats(3), 7]]),
    Case(np.block, MATRIX),
    *overflowing(
        *(
            Case(f, [HUGE, HUGE], dtype="f4")
            for f in (np.concatenate, np.stack, np.hstack, np.vstack)
        ),
        Case(np.concatenate, [SINGLES, HUGE], dtype="f4"),
        Case(np.concatenate, [HUGE, HUGE], out=np.zeros(4, "f4")),
    ),
    *refused(
        ValueError,
        Case(np.concatenate, [MATRIX, VECTOR]),
        Case(np.concatenate, [MATRIX, SQUARE], axis=1),
        Case(np.concatenate, [POINT, POINT]),
        Case(np.concatenate, [VECTOR, VECTOR], out=np.zeros(5)),
        Case(np.stack, [MATRIX, SQUARE]),
        Case(np.block, [[MATRIX], MATRIX]),
    ),
    *refused(
        TypeError,
        Case(np.concatenate, [VECTOR, VECTOR], dtype=int),
        Case(np.concatenate, [VECTOR], out=np.zeros(6), dtype=float),
        Case(np.block, [(VECTOR, VECTOR)]),
    ),
]

COPIES = [
    Case(np.astype, VECTOR, "f4"),
    Case(np.astype, VECTOR, float, copy=False),
    Case(np.copy, MATRIX.T),
    Case(np.copy, POINT),
    Case(np.roll, MATRIX, 2),
    Case(np.roll, CUBE, (1, -5), (0, 2)),
    Case(np.roll, MATRIX, np.array([1, 2]), (0, 1)),
    Case(np.roll, EMPTY, 1),
    *(Case(f, MATRIX, axes) for f in (np.fft.fftshift, np.fft.ifftshift) for axes in (None, 1)),
    *(Case(np.tile, MATRIX, reps) for reps in (1, 2, 0, (2, 1, 2))),
    Case(np.repeat, MATRIX, 2),
    Case(np.repeat, POINT, 3),
    Case(np.repeat, MATRIX, [2, 0, 1], axis=-1),
    Case(np.repeat, MATRIX, np.array([2, 1]), axis=0).expect(waits=True),
    *(Case(np.resize, x, (2, 4)) for x in (MATRIX, CUBE, EMPTY)),
    *(Case(np.diag, x, k) for x in (VECTOR, MATRIX) for k in (0, 1, -1)),
    Case(np.diag, EMPTY, 2),
    Case(np.diagflat, MATRIX, -2),
    *(Case(f, x, -1) for f in (np.tril, np.triu) for x in (CUBE, SPECIAL)),
    Case(np.meshgrid, VECTOR, COUNTS, floats(2)),
    Case(np.meshgrid, VECTOR, MATRIX, indexing="ij", sparse=True),
    Case(np.meshgrid, VECTOR, COUNTS, copy=False),
    *(Case(np.packbits, flags(3, 11), axis) for axis in (None, 0, -1)),
    Case(np.packbits, COUNTS, bitorder="little"),
    *(
        Case(np.unpackbits, integers(2, 3, below=256, dtype="u1"), axis, count, "little")
        for axis, count in [(None, None), (0, 20), (1, -3)]
    ),
    *refused(
        ValueError,
        Case(np.tile, VECTOR, -1),
        Case(np.repeat, VECTOR, -1),
        Case(np.repeat, VECTOR, [1, 2]),
        Case(np.diag, CUBE),
        Case(np.meshgrid, VECTOR, indexing="yx"),
    ),
    *refused(TypeError, Case(np.packbits, VECTOR), Case(np.unpackbits, COUNTS)),
]

SORTING = [
    *(Case(np.sort, x) for x in (SPECIAL, SPECIAL.astype("f4"), COMPLEX, MASK, floats(0, 3))),
    Case(np.sort, SPECIAL.astype("f2")),
    *(Case(np.sort, CUBE, axis) for axis in (None, 0)),
    *(Case(np.argsort, x, stable=True) for x in (SPECIAL, COUNTS, POINT, EMPTY)),
    Case(np.argsort, MATRIX.T, axis=0),
    Case(np.argsort, MATRIX, axis=None),
    Case(np.sort_complex, VECTOR),
    Case(np.partition, SPECIAL, 3).expect(compare=partitioned_at(3)),
    Case(np.argpartition, SPECIAL, [3, -1]).expect(compare=partitioned_at(3, SPECIAL)),
    Case(np.lexsort, (floats(12), COUNTS)),
    Case(np.lexsort, integers(2, 3, 4, below=2), axis=0),
    *(Case(np.searchsorted, np.sort(SPECIAL), SPECIAL, side) for side in ("left", "right")),
    Case(np.searchsorted, np.arange(5), 2.5),
    Case(np.searchsorted, VECTOR, MATRIX, sorter=np.argsort(VECTOR)),
    Case(np.searchsorted, EMPTY, VECTOR),
    *refused(
        ValueError,
        Case(np.sort, VECTOR, kind="x"),
        Case(np.partition, VECTOR, 6),
        Case(np.lexsort, (VECTOR, COUNTS)),
        Case(np.searchsorted, MATRIX, 1),
        Case(np.searchsorted, VECTOR, 1, side="middle"),
    ),
    *refused(AxisError, Case(np.sort, POINT), Case(np.argsort, MATRIX, 2)),
    *refused(TypeError, Case(np.partition, VECTOR, 1.5)),
]

SETS = [
    *(Case(np.isin, SPECIAL, np.array([2, nan, inf]), invert=invert) for invert in (False, True)),
    Case(np.isin, TABLE, [1, 5]),
    Case(np.isin, VECTOR, EMPTY),
    Case(np.isin, POINT, VECTOR),
    Case(np.isin, np.array([1e-40, 2e-40], "f4"), np.array([0, 1e-40], "f4")),
    *([Case(np.in1d, TABLE, COUNTS[:1])] if hasattr(np, "in1d") else []),
    *waiting(
        *(Case(np.unique, x) for x in (SPECIAL, EMPTY, POINT)),
        Case(np.unique, SPECIAL, return_counts=True, equal_nan=False),
        *(Case(np.unique, x, True, True, True) for x in (TABLE, np.abs(SPECIAL), EMPTY)),
        *(Case(np.unique, TABLE, True, True, True, axis) for axis in (0, -1)),
        *(Case(f, COUNTS) for f in (np.unique_all, np.unique_counts, np.unique_inverse)),
        Case(np.unique_values, COUNTS).expect(compare=same_elements),
        *(
            Case(f, COUNTS, other)
            for f in (np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d)
            for other in (np.array([7, 3, 1, 3]), COUNTS[:0])
        ),
        Case(np.setxor1d, EMPTY, EMPTY),
        Case(np.intersect1d, COUNTS, np.array([7, 3, 1, 3]), return_indices=True),
        Case(np.intersect1d, np.array([5, 1, 3]), np.array([3, 9, 5]), True),
        Case(np.setdiff1d, np.array([5, 1, 3]), np.array([1]), assume_unique=True),
    ),
]

SELECTION = [
    *waiting(
        *(Case(f, x) for f in (np.nonzero, np.flatnonzero, np.argwhere) for x in (TABLE, SPECIAL)),
        Case(np.nonzero, np.array([0, 1e-40], "f4")),
        Case(np.argwhere, POINT),
        Case(np.compress, MASK[:2], MATRIX, axis=1),
        Case(np.extract, MASK, MATRIX),
    ),
    Case(np.compress, [0, 1, 1], MATRIX),
    Case(np.take, MATRIX, np.array([2, -1]), axis=1),
    Case(np.take, VECTOR, np.array([7, -9]), out=np.zeros(2), mode="wrap"),
    Case(np.take_along_axis, CUBE, integers(1, 5, 4, below=3), 1),
    Case(np.take_along_axis, MATRIX, np.array([5, -2]), None),
    Case(np.choose, integers(2, 3, below=3), [MATRIX, floats(3), 7]),
    Case(np.choose, MASK, [SINGLES, 1.0]),
    *(Case(np.choose, COUNTS - 1, floats(2, 12), mode=mode) for mode in ("wrap", "clip")),
    Case(np.choose, np.array(1), [POINT, 2.0]),
    Case(np.select, [MASK, VECTOR > 0], [VECTOR, COUNTS[:6]], default=nan),
    Case(np.select, [MASK], [SINGLES], -1.0),
    *overflowing(Case(np.select, [MASK], [SINGLES], 1e300)),
    *(Case(np.unravel_index, COUNTS, (2, 3), order) for order in "CF"),
    Case(np.unravel_index, np.array(4), (2, 3)),
    *(Case(np.ravel_multi_index, TABLE.T, (2, 3), order=order) for order in "CF"),
    Case(np.ravel_multi_index, (COUNTS, np.array(-1)), (2, 3), mode=("clip", "wrap")),
    *refused(
        ValueError,
        Case(np.nonzero, POINT),
        Case(np.compress, TABLE, VECTOR),
        Case(np.take_along_axis, MATRIX, COUNTS, 0),
        Case(np.choose, COUNTS, [VECTOR, VECTOR]),
        Case(np.select, [MASK], [VECTOR, VECTOR]),
        Case(np.ravel_multi_index, TABLE, (2, 3)),
    ),
    *refused(TypeError, Case(np.select, [COUNTS], [COUNTS]), Case(np.unravel_index, VECTOR, (9,))),
    *refused(IndexError, Case(np.take_along_axis, VECTOR, VECTOR, 0)),
]

SPLICING = [
    *(Case(np.delete, MATRIX, obj, 1) for obj in (-1, slice(None, None, 2), [2, 0, 0], [])),
    *waiting(
        Case(np.delete, MATRIX, np.array([4, -1])),
        Case(np.delete, VECTOR, MASK),
        Case(np.insert, VECTOR, MASK, 9),
    ),
    Case(np.insert, MATRIX, 6, nan),
    Case(np.insert, MATRIX, -1, floats(2), axis=1),
    Case(np.insert, MATRIX, [1], floats(2, 2), axis=1),
    Case(np.insert, MATRIX, np.array(1), [8, 9], axis=1),
    Case(np.insert, VECTOR, np.array([6, 1, -5, 0]), floats(4)),
    Case(np.insert, COUNTS, slice(1, 4), [7.5, 8, 9]),
    Case(np.insert, VECTOR, [], 1),
    *overflowing(Case(np.insert, SINGLES, 1, 1e300), Case(np.insert, SINGLES, [1, 2], HUGE)),
    *refused(IndexError, Case(np.delete, VECTOR, 6), Case(np.insert, VECTOR, 7, 0)),
    *refused(
        ValueError,
        Case(np.delete, VECTOR, MASK[:3]),
        Case(np.insert, VECTOR, [1, 2], VECTOR),
        Case(np.insert, VECTOR, TABLE, 0),
    ),
]

PADDING = [
    Case(np.pad, MATRIX, 1),
    Case(np.pad, MATRIX.T, ((1, 0), (2, 3)), constant_values=((1, 2), (nan, 4))),
    Case(np.pad, VECTOR, (2, 1), constant_values=floats(2)),
    Case(np.pad, SINGLES, 0, constant_values=1e300),
    Case(np.pad, floats(0, 2), 1),
    Case(np.pad, floats(0, 2), ((0, 0), (1, 1)), "edge"),
    Case(np.pad, MATRIX, 1, "empty").expect(compare=anything),
    Case(np.pad, MATRIX, 1, pad_with_axis, offset=5),
    *(
        Case(np.pad, x, (8, 2), mode)
        for x in (MATRIX, floats(1))
        for mode in ("edge", "wrap", "reflect", "symmetric")
    ),
    *(
        Case(np.pad, MATRIX, (8, 2), mode, reflect_type="odd").expect(rtol=1e-14)
        for mode in ("reflect", "symmetric")
    ),
    *(
        Case(np.pad, x, (1, 2), mode, stat_length=length).expect(rtol=1e-14, emulated=x is MATRIX)
        for x, length in [(MATRIX, None), (COUNTS, (2, 3))]
        for mode in ("maximum", "mean", "median", "minimum")
    ),
    Case(np.pad, MATRIX, (3, 2), "linear_ramp", end_values=(5, -1)).expect(rtol=1e-14),
    Case(np.pad, COUNTS, 4, "linear_ramp", end_values=9).expect(emulated=False),
    *overflowing(
        Case(np.pad, SINGLES, 1, constant_values=1e300),
        Case(np.pad, np.full(2, 1e308), 1, "mean"),
        Case(np.pad, np.array([-1e308, 1e308]), 1, "reflect", reflect_type="odd"),
    ),
    *refused(
        ValueError,
        Case(np.pad, VECTOR, -1),
        Case(np.pad, VECTOR, (1, 2, 3)),
        Case(np.pad, VECTOR, 1, "mirror"),
        Case(np.pad, VECTOR, 1, "edge", constant_values=1),
        Case(np.pad, EMPTY, 1, "wrap"),
    ),
    *refused(TypeError, Case(np.pad, VECTOR, 1.5)),
]

WRITES = [
    Case(np.copyto, MATRIX, floats(1, 1, 3)),
    Case(np.copyto, VECTOR, 3, where=MASK),
    Case(np.copyto, VECTOR, floats(6, seed=1), where=[True, False] * 3),
    Case(np.copyto, COUNTS, 2.5, casting="unsafe"),
    Case(np.copyto, np.zeros(2, "f4"), HUGE, where=np.array([True, False])),
    Case(np.putmask, MATRIX, MASK, floats(4)),
    Case(np.putmask, MATRIX, MASK, floats(3, 2, seed=1).T),
    Case(np.putmask, VECTOR, COUNTS[:6], 0),
    Case(np.place, MATRIX.T, MASK, floats(3)),
    Case(np.place, VECTOR, MASK, nan),
    Case(np.put, MATRIX, np.array([[0, -1, 2]]), floats(2)),
    Case(np.put, MATRIX.T, [1, 9], [7, 8, 9], mode="clip"),
    Case(np.put, VECTOR, Plain(np.array([7, -9])), 5, mode="wrap"),
    Case(np.put, POINT, 0, [5, 6]),
    Case(np.put_along_axis, MATRIX, np.array([[2], [0]]), floats(2, 1), 1),
    Case(np.put_along_axis, MATRIX, np.array([4, 1]), 9, None),
    Case(np.fill_diagonal, MATRIX, floats(2)),
    Case(np.fill_diagonal, floats(3, 3, 3), [1, 2]),
    *(Case(np.fill_diagonal, floats(2, 7).T, 0, wrap) for wrap in (False, True)),
    *overflowing(
        Case(np.copyto, SINGLES, 1e300),
        Case(np.copyto, np.zeros(2, "f4"), HUGE),
        Case(np.putmask, SINGLES, MASK, 1e300),
        Case(np.place, SINGLES, MASK, [1e300]),
        Case(np.put, SINGLES, [0, 1], HUGE),
        Case(np.put_along_axis, SINGLES, np.array([0, 1]), HUGE, 0),
        Case(np.fill_diagonal, np.zeros((2, 2), "f4"), 1e300),
    ),
    *refused(
        ValueError,
        Case(np.copyto, VECTOR, MATRIX),
        Case(np.putmask, VECTOR, MASK[:2], 0),
        Case(np.place, VECTOR, MASK, []),
        Case(np.put, VECTOR, [0], 1, mode="skip"),
        Case(np.fill_diagonal, CUBE, 0),
    ),
    *refused(
        TypeError,
        Case(np.copyto, COUNTS, 2.5),
        Case(np.copyto, VECTOR, 0, where=COUNTS[:6]),
        Case(np.putmask, SINGLES, MASK, VECTOR),
    ),
    *refused(IndexError, Case(np.put, VECTOR, 6, 0)),
]

CASES = METADATA + VIEWS + JOINS + COPIES + SORTING + SETS + SELECTION + SPLICING + PADDING + WRITES
