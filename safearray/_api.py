"""The names of the `safearray` namespace."""

# ruff: noqa: F403, F405, RUF022

# NumPy comes first, so that a check which waits for its import finds none of our modules half made.
import numpy  # noqa: F401

import safearray.fft as fft
import safearray.linalg as linalg
import safearray.special as special
from safearray._array import SafeArray
from safearray._core.devices import default_device
from safearray._fuse.kernel_log import log_kernels
from safearray._interop.containers import errors
from safearray._interop.cupy_kernels import call_kernel
from safearray._ir.summary import Summary
from safearray._namespace.checks import (
    all_finite,
    check_numerics,
    check_range,
    contains_inf,
    contains_nan,
    summarize,
)
from safearray._namespace.config import show_config
from safearray._namespace.controls import detect, deterministic, ignore, strict, watch
from safearray._namespace.creation import asanyarray, asarray
from safearray._namespace.extras import *
from safearray._namespace.functions import *
from safearray._namespace.loops import capture, clear_errors, has_faults
from safearray._namespace.standard import (
    __array_namespace_info__,
    argsort,
    clip,
    finfo,
    from_dlpack,
    iinfo,
    sort,
)
from safearray._namespace.ufuncs import *
from safearray._namespace.unchanged import *
from safearray._routines.creation.converted import array, ascontiguousarray, asfortranarray, require
from safearray._routines.creation.filled import (
    empty,
    eye,
    fromfunction,
    full,
    identity,
    ones,
    tri,
    zeros,
)
from safearray._routines.creation.loaded import (
    frombuffer,
    fromfile,
    fromiter,
    fromstring,
    genfromtxt,
    loadtxt,
)
from safearray._routines.creation.ranges import arange
from safearray._status.errors import Errors, NumericsError, NumericsWarning
from safearray._status.fault import Fault, Kind

# fmt: off
__all__ = [
    # Our own.
    "Errors", "Fault", "Kind", "NumericsError", "NumericsWarning", "SafeArray", "Summary",
    "all_finite", "call_kernel", "capture", "check_numerics", "check_range", "clear_errors",
    "contains_inf", "contains_nan", "default_device", "detect", "deterministic", "errors",
    "has_faults", "ignore", "log_kernels", "show_config", "special", "strict", "summarize", "watch",
    # NumPy's and the standard's.
    "False_", "True_", "__array_namespace_info__", "abs", "absolute",
    "acos", "acosh", "add", "all", "allclose", "amax", "amin", "angle", "any", "append",
    "apply_along_axis", "apply_over_axes", "arange", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "argmax", "argmin", "argpartition", "argsort", "argwhere",
    "around", "array", "array2string", "array_equal", "array_equiv", "array_repr", "array_split",
    "array_str", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "asin", "asinh",
    "asnumpy", "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d",
    "average", "bartlett", "bincount", "bitwise_and", "bitwise_count", "bitwise_invert",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "blackman", "block", "bool", "bool_", "broadcast_arrays", "broadcast_shapes", "broadcast_to",
    "byte", "c_", "can_cast", "cbrt", "cdouble", "ceil", "choose", "clip", "column_stack",
    "common_type", "complex64", "complex128", "complexfloating", "compress", "concat",
    "concatenate", "conj", "conjugate", "convolve", "copy", "copysign", "copyto", "corrcoef",
    "correlate", "cos", "cosh", "count_nonzero", "cov", "cross", "csingle", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "deg2rad", "degrees", "delete", "diag", "diag_indices",
    "diag_indices_from", "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot",
    "double", "dsplit", "dstack", "dtype", "dtypes", "e", "ediff1d", "einsum", "einsum_path",
    "emath", "empty", "empty_like", "equal", "errstate", "euler_gamma", "exceptions", "exp", "exp2",
    "expand_dims", "expm1", "extract", "eye", "fabs", "fft", "fill_diagonal", "finfo", "fix",
    "flatnonzero", "flip", "fliplr", "flipud", "float16", "float32", "float64", "float_power",
    "floating", "floor", "floor_divide", "fmax", "fmin", "fmod", "format_float_positional",
    "format_float_scientific", "frexp", "from_dlpack", "frombuffer", "fromfile", "fromfunction",
    "fromiter", "fromstring", "full", "full_like", "gcd", "generic", "genfromtxt", "geomspace",
    "get_printoptions", "geterr", "geterrcall", "gradient", "greater", "greater_equal", "half",
    "hamming", "hanning", "heaviside", "histogram", "histogram2d", "histogram_bin_edges",
    "histogramdd", "hsplit", "hstack", "hypot", "i0", "identity", "iinfo", "imag", "index_exp",
    "indices", "inexact", "inf", "inner", "insert", "int8", "int16", "int32", "int64", "int_",
    "intc", "integer", "interp", "intersect1d", "intp", "invert", "isclose", "iscomplex",
    "iscomplexobj", "isdtype", "isfinite", "isin", "isinf", "isnan", "isneginf", "isposinf",
    "isreal", "isrealobj", "isscalar", "issubdtype", "iterable", "ix_", "kaiser", "kron", "lcm",
    "ldexp", "left_shift", "less", "less_equal", "lexsort", "lib", "linalg", "linspace", "load",
    "loadtxt", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logspace", "long", "longlong", "matmul",
    "matrix_transpose", "max", "maximum", "may_share_memory", "mean", "median",
    "meshgrid", "mgrid", "min", "min_scalar_type", "minimum", "mod", "modf", "moveaxis", "multiply",
    "nan", "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean",
    "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
    "ndarray", "ndenumerate", "ndim", "ndindex", "negative", "newaxis", "nextafter", "nonzero",
    "not_equal", "number", "ogrid", "ones", "ones_like", "outer", "packbits", "pad", "partition",
    "percentile", "permute_dims", "pi", "piecewise", "place", "poly", "polyadd", "polyder",
    "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval", "positive", "pow", "power",
    "printoptions", "prod", "promote_types", "ptp", "put", "put_along_axis", "putmask", "quantile",
    "r_", "rad2deg", "radians", "ravel", "ravel_multi_index", "real", "real_if_close", "reciprocal",
    "remainder", "repeat", "require", "reshape", "resize", "result_type", "right_shift", "rint",
    "roll", "rollaxis", "roots", "rot90", "round", "s_", "save", "savetxt", "savez",
    "savez_compressed", "searchsorted", "select", "set_printoptions", "setdiff1d", "seterr",
    "seterrcall", "setxor1d", "shape", "shares_memory", "short", "sign", "signbit", "signedinteger",
    "sin", "sinc", "single", "sinh", "size", "sort", "sort_complex", "spacing", "split", "sqrt",
    "square", "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "take", "take_along_axis",
    "tan", "tanh", "tensordot", "tile", "trace", "transpose", "trapezoid", "tri", "tril",
    "tril_indices", "tril_indices_from", "trim_zeros", "triu", "triu_indices", "triu_indices_from",
    "true_divide", "trunc", "ubyte", "uint", "uint8", "uint16", "uint32", "uint64", "uintc",
    "uintp", "ulong", "ulonglong", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values", "unpackbits", "unravel_index", "unsignedinteger", "unstack",
    "unwrap", "ushort", "vander", "var", "vdot", "vecdot", "vsplit", "vstack", "where",
    "zeros", "zeros_like",
]
# fmt: on
if "matvec" in globals():  # as in NumPy, from 2.2
    __all__ += ["matvec", "vecmat"]
