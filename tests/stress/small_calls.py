"""One small call of each kind that the compiled core handles, and the objects that they touch."""

import numpy as np

import safearray as sa

CLEAN = """
    a + b; a * number; number / a; a - numpy_scalar; a < b; -a; whole + large; whole // 2
    a * 1.0000001e3; np.sqrt(a); a + element; element * element; element * number; m + m.T
    np.add(a, b, out=c); np.multiply(a, b, out=c, where=mask); np.add(a, b, dtype=double)
    c *= b; c[cut] += a[cut]; np.add.at(c, index, b[:2]); np.where(mask, a, number)
    a[1]; a[cut]; m[1, 2]; m[..., None]; m[:, 1]; a[index]; a[mask]
    c[1] = number; c[cut] = b[cut]; c[...] = element; c[index] = number; c[mask] = number
    m.T; m.reshape(shape); m.T.ravel(); a.copy(); a.astype(double); a.shape; a.dtype; len(a)
    a.sum(); m.sum(axis=0); a.max(); np.mean(m, 1, keepdims=True); mask.any()
    sa.zeros(shape, dtype=single, device=device); sa.full(4, number, single, device=device)
    np.empty_like(a); np.ones_like(a); sa.asarray(a); sa.asarray(raw, device=device)
    float(element); bool(element > 0); a.unwrap(); a.errors
"""
FAULTING = """
    a / zero; element / 0; whole // 0; a[outside]; np.divide(a, zero, out=d); d /= zero
    faulty + a; faulty[cut]; faulty.sum(); faulty.errors; nans + a; d.clear_errors()
"""
RAISING = {
    "a + m": ValueError,
    "np.add(a, b, out=m)": ValueError,
    "c[cut] = a": ValueError,
    "m.reshape(5)": ValueError,
    "a.sum(axis=3)": np.exceptions.AxisError,
    "sa.zeros(-1, device=device)": ValueError,
    "a[large]": IndexError,
    "m[0, 0, 0]": IndexError,
    "a + foreign": TypeError,
    "a << b": TypeError,
    "whole += number": TypeError,
    "whole + huge": OverflowError,
    "with sa.strict(): (a / zero).unwrap()": ArithmeticError,
}


def _statements(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


STATEMENTS = [*_statements(CLEAN), *_statements(FAULTING), *RAISING]


def operands(device):
    """The names that the statements use."""
    single, double = np.dtype("float32"), np.dtype("float64")

    def array(values, dtype=single):
        return sa.asarray(values, dtype, device=device)

    names = {name: array([1, 1, 1, 1]) for name in "bcd"}
    names |= {"a": array([1, 2, 3, 4]), "m": array(np.ones((3, 3))), "element": array(2)}
    names |= {"zero": array([1, 0, 1, 1]), "nans": array([np.nan] * 4)}
    names |= {"whole": array([1, 2], "int32"), "mask": array([1, 0, 1, 0], bool)}
    names |= {"index": array([0, 3], "int64"), "outside": array([0, 9], "int64")}
    names |= {"number": 2.5, "large": 12345, "huge": 2**70, "numpy_scalar": np.float32(3)}
    names |= {"cut": slice(1, 3), "shape": (9, 1), "raw": np.ones(4, single), "foreign": object()}
    names |= {"single": single, "double": double, "device": device}
    return names | {"faulty": names["a"] / names["zero"]}


def runner(names):
    """A function that runs every statement, as many times as it is told."""
    lines = []
    for statement in STATEMENTS:
        if statement in RAISING:
            lines += ["try:", f" {statement}", f"except RAISING[{statement!r}]: pass"]
            lines += [f"else: raise AssertionError({statement!r})"]
        else:
            lines += [statement]
    source = f"def run(rounds):\n global {', '.join(names)}\n for _ in range(rounds):\n  "
    scope = names | {"np": np, "sa": sa, "RAISING": RAISING}
    exec(source + "\n  ".join(lines), scope)
    return scope["run"]
