"""Functions that are composed from the other operations."""

from safearray._routines.composed import (  # noqa: F401
    averages,
    callbacks,
    comparisons,
    differences,
    gradient,
    pointwise,
    polynomials,
    products,
    quantiles,
    ranges,
    scimath,
)
