"""The functions that NumPy dispatches by `like=`, whose history reaches no result."""

import numpy as np

from safearray import Kind
from tests.routines.harness import Case, floats, integers


def like(function, *args, ignores=(0,), expect=(), **kwargs):
    return Case(function, *args, **kwargs, like=floats(1)).expect(ignores=ignores, **dict(expect))


def converts(function, *args, **kwargs):
    return like(function, *args, ignores=[1], **kwargs)


def overflows(op):
    return {"faults": [(Kind.OVERFLOW, op)]}


def raises(error):
    return {"raises": error}


CASES = [
    like(np.array, [[1, 2], [3, 4]], np.float32, order="F"),
    like(np.array, 2.5),
    converts(np.array, floats(3), ndmin=3),
    converts(np.array, floats(3), copy=None, ndmin=2),
    like(np.array, [floats(2), floats(2, seed=1)], ignores=[2]),
    like(np.array, [1, 2], copy=False, expect=raises(ValueError)),
    converts(np.asarray, floats(2, 3)),
    converts(np.asarray, floats(2, 3), np.float32),
    converts(np.asanyarray, floats(2, 3), order="F"),
    converts(np.ascontiguousarray, floats(2, 3).T),
    converts(np.ascontiguousarray, floats()),
    converts(np.asfortranarray, floats(2, 3)),
    converts(np.require, floats(2, 3), requirements="CW"),
    converts(np.require, floats(2, 3), np.float32, ["f_contiguous", "OWNDATA"]),
    converts(np.require, floats(2, 3), requirements="CF", expect=raises(ValueError)),
    like(np.arange, 5),
    like(np.arange, 0),
    like(np.arange, 7, -3, -2),
    like(np.arange, 0.5, 2, 0.1),
    like(np.arange, 0.5, 2, 0.1, dtype=np.float32),
    like(np.arange, -3, 3, 0.5, dtype=int),
    like(np.arange, 9, 2, -1, dtype=np.uint8),
    like(np.arange, np.float32(1), np.float32(5)),
    like(np.arange, np.int8(1), np.int8(5), np.int8(1)),
    like(np.arange, stop=4),
    like(np.arange, 2, dtype=bool),
    like(np.arange, 1, np.array(6), ignores=[1], expect={"waits": True}),
    like(np.arange, 0, 1e5, 2e4, dtype=np.float16, expect=overflows("arange")),
    like(np.arange, 0, 5, 0, expect=raises(ZeroDivisionError)),
    like(np.arange, 0, np.nan, expect=raises(ValueError)),
    like(np.empty, (2, 0), np.int8),
    like(np.empty, -1, expect=raises(ValueError)),
    like(np.zeros, (2, 3), order="F"),
    like(np.zeros, ()),
    like(np.zeros, 2.0, expect=raises(TypeError)),
    like(np.zeros, 2, order="K", expect=raises(ValueError)),
    like(np.ones, [2, 3], bool),
    like(np.ones, 3, np.complex64),
    like(np.full, (2, 3), 7),
    like(np.full, 2, np.nan),
    like(np.full, (2, 3), [1, 2, 3], np.float32),
    converts(np.full, (2, 3), integers(3)),
    like(np.full, 3, 1e300, np.float32, expect=overflows("full")),
    like(np.full, 3, [1, 2], expect=raises(ValueError)),
    like(np.full, 3, 300, np.int8, expect=raises(OverflowError)),
    like(np.eye, 3, 4, 1, int),
    like(np.eye, 0),
    like(np.identity, 3),
    like(np.tri, 3, 4, -1, bool),
    like(np.tri, 2, k=2**40),
    like(np.fromfunction, lambda i, j, by: i * by + j, (2, 3), by=10.0),
    like(
        np.fromfunction,
        np.reciprocal,
        (2,),
        expect={"faults": [(Kind.DIVIDE_BY_ZERO, "reciprocal")]},
    ),
    like(np.fromiter, range(5), np.float32, 3),
    like(np.fromiter, [(1, 2), (3, 4)], (int, 2)),
    like(np.fromiter, [1e300], np.float32, expect=overflows("fromiter")),
    like(np.fromiter, range(2), int, 3, expect=raises(ValueError)),
    like(np.frombuffer, b"\x01\x02\x03", np.uint8, offset=1),
    like(np.fromstring, "1 nan 1e300", np.float32, sep=" ", expect=overflows("fromstring")),
    like(np.fromfile, __file__, np.uint8, 8),
    like(np.loadtxt, ["1,2", "3,nan"], delimiter=",", unpack=True),
    like(np.loadtxt, ["1 1e300"], np.float32, expect=overflows("loadtxt")),
    like(np.loadtxt, ["1 x"], expect=raises(ValueError)),
    like(np.genfromtxt, ["1,,3"], delimiter=","),
    like(np.genfromtxt, ["1 2"], None),
]
