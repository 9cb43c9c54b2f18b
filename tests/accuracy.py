"""How far a GPU's value may lie from NumPy's. Whatever is not listed is the same bit for bit.

An ulp here is the dtype's epsilon times the size of NumPy's value, or of its larger part. The
bounds leave room for the documented errors of both CUDA's math library and NumPy's.
"""

import numpy as np

_TRANSCENDENTAL = """exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh
    tanh arcsinh arccosh arctanh""".split()  # noqa: SIM905

REAL_ULPS = {
    **dict.fromkeys(["degrees", "radians", "rad2deg", "deg2rad"], 1),
    **dict.fromkeys([*_TRANSCENDENTAL, "arctan2", "cbrt", "hypot", "logaddexp", "logaddexp2"], 4),
    **dict.fromkeys(["tan", "arccosh", "power", "float_power"], 6),
}
COMPLEX_ULPS = {
    **dict.fromkeys(["multiply", "square", "divide", "reciprocal", "sqrt", "absolute", "sign"], 4),
    **dict.fromkeys(_TRANSCENDENTAL, 8),
    # For |exponent * log(base)| up to LARGEST_POWER_LOG. The error grows in proportion to it.
    **dict.fromkeys(["power", "float_power"], 64),
}
LARGEST_POWER_LOG = 16

# NumPy's formulas cancel near a result of 0, so below 1 these count in ulps of 1.
REAL_ABSOLUTE = {"logaddexp", "logaddexp2"}
COMPLEX_ABSOLUTE = {"log1p"}

# Which of 0.0 and -0.0 these pick varies in NumPy too, with the processor and the layout.
EITHER_ZERO = {"minimum", "maximum", "fmin", "fmax", "clip"}


def tolerance(name, dtype):
    """The keywords of `assert_values` for a ufunc whose first operand has `dtype`."""
    is_complex = dtype.kind == "c"
    # Of two zeros, float16's nextafter gave the first before NumPy 2.5, and now gives the second.
    is_old_half = dtype == np.float16 and np.lib.NumpyVersion(np.__version__) < "2.5.0"
    return {
        "ulps": (COMPLEX_ULPS if is_complex else REAL_ULPS).get(name, 0),
        "floor": float(name in (COMPLEX_ABSOLUTE if is_complex else REAL_ABSOLUTE)),
        "signed_zeros": name not in EITHER_ZERO and not (is_old_half and name == "nextafter"),
    }
