"""Random calls give the same values, errors, warnings and arguments afterwards, checked or not."""

import contextlib
import math
import operator
import random
import warnings

import numpy as np
import pytest

from safearray._status.fault import NO_KINDS, ON_REQUEST
from tests.runner.support import checking

CALLS = 2500  # for each seed
DTYPES = "? i1 u1 i2 i4 i8 u8 f2 f4 f8 f8 f8 g c8 c16 >f8 O m8[s]"
NUMBERS = [0, 1, -1, 2, 3, 127, -128, 300, 0.5, -0.0, 7e4, 1e30, 1e300, -1e308, math.inf, math.nan]
SHAPES = [(), (0,), (1,), (3,), (3,), (3,), (2, 3), (3, 3), (3, 1), (700, 3)]
UFUNCS = sorted({f for f in vars(np).values() if isinstance(f, np.ufunc)}, key=repr)
OPERATORS = """
    add sub mul truediv floordiv mod pow matmul lt eq iadd isub imul itruediv ifloordiv imod ipow
"""
OF_ONE = """
    sum prod mean std var cumsum cumprod nanmean nansum nanstd median diff gradient round sinc trace
    nan_to_num unique sort average cov ptp linalg.norm linalg.det linalg.inv fft.fft array2string
"""
OF_TWO = """
    dot inner vdot outer kron convolve polyval take copyto append isclose linspace cross
    linalg.solve full_like searchsorted
"""


class Sub(np.ndarray):
    pass


class Draw:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice = self.random.choice

    def array(self):
        shape, dtype = self.choice(SHAPES), self.choice(DTYPES.split())
        few = self.random.choices(NUMBERS[: self.choice([5, 9, 16])], k=6)
        with np.errstate(all="ignore"):
            x = np.resize(np.array(few, float), shape).astype(dtype)
        views = [lambda x: x] * 5 + [np.transpose, np.flip, np.ma.array, lambda x: x.view(Sub)]
        x = self.choice(views)(x)
        if isinstance(x, np.ndarray) and self.random.random() < 0.03:
            x.flags.writeable = False
        return x

    def scalar(self):
        with np.errstate(all="ignore"):
            return np.array(float(self.choice(NUMBERS))).astype(self.choice(DTYPES.split()))[()]

    def operand(self):
        makers = [self.array] * 5 + [self.scalar] * 2 + [lambda: self.choice([*NUMBERS, 1j, 2**70])]
        return self.choice([*makers, lambda: self.random.choices(NUMBERS, k=3)])()

    def index(self):
        keys = [0, -1, 5, ..., slice(1, None), [0, 0], [1, 9], np.array([2, 0]), (0, [1, 2])]
        return self.choice([*keys, np.array([True, False, True])])

    def ufunc_call(self):
        ufunc = self.choice(UFUNCS)
        args, options = [self.operand() for _ in range(ufunc.nin)], {}
        way = self.random.randrange(8)
        if way < 3 and ufunc.nout == 1:
            out = self.array() if way == 0 else args[0]
            args, options = ([*args, out], {}) if way == 1 else (args, {"out": out})
            options |= self.choice([{}, {"casting": "unsafe"}, {"where": np.arange(3) > 0}])
        elif way == 3:
            options = {"dtype": self.choice(DTYPES.split()), "casting": "unsafe"}
        return ufunc, args, options

    def ufunc_method(self):
        ufunc = self.choice([np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum])
        name, x = self.choice(["reduce", "accumulate", "reduceat", "outer", "at"]), self.array()
        rest = {
            "reduceat": [[0, 1]],
            "outer": [self.operand()],
            "at": [self.index(), self.scalar()],
        }
        return getattr(ufunc, name), [x, *rest.get(name, [])], {}

    def operator(self):
        left = self.choice([self.operand, self.scalar])()
        left = np.array(left) if type(left) in (int, list) else left  # which could grow without end
        right = left if self.random.random() < 0.1 else self.choice([self.operand, self.scalar])()
        name = self.choice(OPERATORS.split())
        return getattr(operator, name), [left, right], {}

    def cast(self):
        x, dtype = self.operand(), np.dtype(self.choice(DTYPES.split()))
        return self.choice(
            [
                (np.array, [x, dtype], {}),
                (np.asarray, [x], {"dtype": dtype}),
                (dtype.type, [x], {}),
                (np.ndarray.astype, [self.array(), dtype], {}),
                (operator.setitem, [self.array(), self.index(), x], {}),
                (operator.getitem, [self.array(), self.index()], {}),
                (np.ndarray.fill, [self.array(), x], {}),
                (np.ndarray.put, [self.array(), [0, 2], x], {}),
                (setattr, [self.array(), self.choice(["flat", "real"]), x], {}),
                (np.full, [3, x, dtype], {}),
            ]
        )

    def function(self):
        name = self.choice((OF_ONE + OF_TWO).split())
        args = [self.array()] + [self.operand()] * (name in OF_TWO.split())
        is_small = all(np.size(x) < 100 for x in args)
        return (operator.attrgetter(name)(np) if is_small else np.sum), args[: 1 + is_small], {}

    def call(self):
        kinds = [self.ufunc_call, self.ufunc_method, self.operator, self.cast, self.function]
        while True:
            function, args, options = self.choice(kinds)()
            # Python's integers would take hours to raise to such powers, or to shift so far.
            is_unbounded = any(word in repr(function) for word in ("pow", "shift"))
            if not is_unbounded or "object" not in repr(
                [*map(np.asarray, args[:1]), args, options]
            ):
                return function, args, options


def described(value):
    if isinstance(value, tuple | list):
        return [described(each) for each in value]
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    has_only_values = value.dtype.char not in "OgG"  # no pointer, and no padding
    contents = np.asarray(value).tobytes() if has_only_values else repr(np.asarray(value).tolist())
    return type(value), value.dtype, value.shape, value.strides, value.flags.writeable, contents


def outcomes(seed):
    draw, found = Draw(seed), []
    for _ in range(CALLS):
        with warnings.catch_warnings(action="ignore"):
            function, args, options = draw.call()
        mode, handled = draw.choice(["warn"] * 4 + ["raise", "ignore", "call", "error"]), []
        settings = np.errstate(all=mode, call=lambda *event, to=handled: to.append(event))
        with (
            warnings.catch_warnings(record=True, action=mode if mode == "error" else "always") as w,
            contextlib.nullcontext() if mode in ("warn", "error") else settings,
        ):
            try:
                result = function(*args, **options)
            except Exception as error:
                result = error
        # When this error ends an update, NumPy leaves uninitialized values in the output.
        is_undefined = isinstance(result, ValueError) and "negative integer powers" in str(result)
        given = [] if is_undefined else [*args, *options.values()]
        warned = [(each.category, str(each.message), each.filename, each.lineno) for each in w]
        aliases = [result is each for each in given]
        found.append(
            (repr(function), described(result), warned, handled, described(given), aliases)
        )
    return found


@pytest.mark.parametrize(("seed", "detects"), [(0, False), (1, False), (2, False), (3, True)])
def test_random_calls_do_what_they_do_unchecked(seed, detects):
    outcomes(seed)  # the wording of some errors depends on the loops that NumPy has looked up
    expected = outcomes(seed)
    with checking(detected=ON_REQUEST if detects else NO_KINDS) as session:
        found = outcomes(seed)
        findings = session.take()
    assert [(a, b) for a, b in zip(found, expected, strict=True) if a != b][:3] == []
    assert not findings.is_truncated and len(findings.faults) > 30
    assert sum(bool(warned) for _, _, warned, *_ in expected) > CALLS / 50
