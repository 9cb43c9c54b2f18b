"""The dtypes, constants and helpers that are NumPy's own."""

# fmt: off
from numpy import (  # noqa: I001
    False_, True_, bool, bool_, broadcast_shapes, byte, cdouble, complex128, complex64,
    complexfloating, csingle, double, dtype, dtypes, e, emath, errstate, euler_gamma, exceptions,
    float16, float32, float64, floating, format_float_positional, format_float_scientific, generic,
    get_printoptions, geterr, geterrcall, half, index_exp, inexact, inf, int16, int32, int64, int8,
    int_, intc, integer, intp, isdtype, issubdtype, iterable, lib, long, longlong, nan, ndindex,
    newaxis, number, pi, printoptions, promote_types, s_, set_printoptions, seterr, seterrcall,
    short, signedinteger, single, ubyte, uint, uint16, uint32, uint64, uint8, uintc, uintp, ulong,
    ulonglong, unsignedinteger, ushort,
)

__all__ = [
    "False_", "True_", "bool", "bool_", "broadcast_shapes", "byte", "cdouble", "complex64",
    "complex128", "complexfloating", "csingle", "double", "dtype", "dtypes", "e", "emath",
    "errstate", "euler_gamma", "exceptions", "float16", "float32", "float64", "floating",
    "format_float_positional", "format_float_scientific", "generic", "get_printoptions", "geterr",
    "geterrcall", "half", "index_exp", "inexact", "inf", "int8", "int16", "int32", "int64", "int_",
    "intc", "integer", "intp", "isdtype", "issubdtype", "iterable", "lib", "long", "longlong",
    "nan", "ndindex", "newaxis", "number", "pi", "printoptions", "promote_types", "s_",
    "set_printoptions", "seterr", "seterrcall", "short", "signedinteger", "single", "ubyte", "uint",
    "uint8", "uint16", "uint32", "uint64", "uintc", "uintp", "ulong", "ulonglong",
    "unsignedinteger", "ushort",
]
# fmt: on
