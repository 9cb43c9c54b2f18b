"""Functions that call the vendor libraries, whose results are then checked."""

from safearray._functions.library import convolution, einsum, gufuncs, products  # noqa: F401
