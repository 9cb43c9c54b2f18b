"""Every row of the op table with every dtype, and the operands on which to try each pair."""

import functools
from collections import defaultdict

import numpy as np

from safearray._ir.lowering import resolve_loop
from safearray._ir.program import Builder
from safearray._ir.table import OPS
from tests import reference
from tests.accuracy import LARGEST_POWER_LOG
from tests.samples import DTYPES, FLOATS, finfo, special_grid, special_values

_INT32, _INT64, _UINT64 = map(np.dtype, ("int32", "int64", "uint64"))


def numpy_supports(ufunc, dtypes):
    try:
        reference.quietly(ufunc, *[np.ones(1, dtype) for dtype in dtypes])
    except TypeError:
        return False
    return True


def _candidates(ufunc):
    yield from ((dtype,) * ufunc.nin for dtype in DTYPES)
    if ufunc is np.ldexp:
        yield from ((dtype, exponent) for dtype in FLOATS for exponent in (_INT32, _INT64))
    if OPS[ufunc].compares:
        yield from [(_INT64, _UINT64), (_UINT64, _INT64)]


_CALLS = [(ufunc, dtypes) for ufunc in OPS for dtypes in _candidates(ufunc)]
SUPPORTED = [call for call in _CALLS if numpy_supports(*call)]
REFUSED = [call for call in _CALLS if not numpy_supports(*call)]


def name_of(value):
    """A test's id."""
    return "-".join(map(str, value)) if isinstance(value, tuple) else value.__name__


def _one_operand(dtype):
    """The special values, their negatives, and ordinary ones of many sizes."""
    special = special_values(dtype)
    if dtype.kind in "biu":
        return [special]
    rng = np.random.default_rng(0)
    real, imag = rng.normal(size=(2, 100)) * 10.0 ** rng.uniform(-3, 2, (2, 100))
    ordinary = real + 1j * imag if dtype.kind == "c" else real
    near_a_pole_of_tan = [177.5]  # where float16 overflows
    return [
        np.concatenate([special, -special, np.append(ordinary, near_a_pole_of_tan).astype(dtype)])
    ]


def _three_operands(*dtypes):
    """The whole grid would be too large."""
    rng = np.random.default_rng(0)
    return [rng.choice(special_values(dtype), 1500) for dtype in dtypes]


def _settled_products(*dtypes):
    """Without the complex products that NumPy itself computes differently with and without FMA."""
    operands = special_grid(*dtypes)

    def unsettled(a, b):
        largest = finfo(a.dtype).max
        return ((a.real == largest) | (a.imag == largest)) & (b.real != 0) & (b.imag != 0)

    keep = ~(unsettled(operands[0], operands[-1]) | unsettled(operands[-1], operands[0]))
    return [operand[keep] for operand in operands]


def _settled_powers(*dtypes):
    """Without the complex powers in which a logarithm's last bit changes everything."""
    base, exponent = special_grid(*dtypes)
    size = reference.quietly(lambda: abs(exponent * np.log(base)))
    is_special = ~np.isfinite(base) | ~np.isfinite(exponent) | (base == 0)
    keep = is_special | (size <= LARGEST_POWER_LOG) | (exponent == 1)
    return [base[keep], exponent[keep]]


def _sampler(ufunc, dtypes):
    if dtypes[0].kind == "c" and ufunc in (np.multiply, np.square):
        return _settled_products
    if dtypes[0].kind == "c" and ufunc in (np.power, np.float_power):
        return _settled_powers
    return {1: _one_operand, 2: special_grid, 3: _three_operands}[ufunc.nin]


@functools.cache
def sample(ufunc, dtypes):
    """The operands for a call, and what `reference.elementwise` expects of it."""
    operands = _sampler(ufunc, dtypes)(*dtypes)
    return operands, reference.elementwise(ufunc, *operands)


def _batches():
    groups = defaultdict(list)
    for ufunc, dtypes in SUPPORTED:
        if resolve_loop(OPS[ufunc], dtypes)[: ufunc.nin] == dtypes:
            groups[dtypes, _sampler(ufunc, dtypes)].append(ufunc)
    return [(tuple(ufuncs), dtypes) for (dtypes, _), ufuncs in groups.items()]


# Every loop, in groups that have the same operands, so that one kernel can run each group.
BATCHES = _batches()


def program_of(ops, dtypes):
    """A program that applies each op to the same inputs, and outputs every result."""
    builder, results = Builder(dtypes), []
    for op in ops:
        results += builder.call(op, range(len(dtypes)), resolve_loop(op, dtypes), op.name)
    return builder.finish(results)
