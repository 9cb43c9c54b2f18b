"""Functions that call the vendor libraries, whose results are then checked."""

from safearray._routines.library import (  # noqa: F401
    convolution,
    decompositions,
    einsum,
    fft,
    fitting,
    gufuncs,
    histograms,
    norms,
    products,
    solvers,
)
