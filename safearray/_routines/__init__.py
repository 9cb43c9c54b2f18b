"""NumPy's functions, under NumPy's own topics. Importing a module registers its functions."""

# ruff: noqa: F401
from safearray._routines import bitwise, fft, functional, logic, metadata, searching, sets, sorting
from safearray._routines.creation import alike, converted, filled, loaded, matrices, ranges, spaced
from safearray._routines.indexing import indices, selection, taking, writes
from safearray._routines.linalg import (
    decompositions,
    einsum,
    gufuncs,
    lu,
    norms,
    outer,
    products,
    solvers,
)
from safearray._routines.manipulation import blocks, copies, joins, padding, shapes, splicing
from safearray._routines.mathematics import (
    convolution,
    cumulative,
    differences,
    emath,
    gradient,
    interpolation,
    pointwise,
    rounding,
    totals,
)
from safearray._routines.polynomials import coefficients, fitting
from safearray._routines.statistics import averages, histograms, moments, quantiles
