"""Fourier transforms, histograms, interpolation and fitting."""

import numpy as np
from numpy import fft

from tests.routines.cases_linalg import close, same_eigenvalues
from tests.routines.cases_products import refused
from tests.routines.harness import Case, flags, floats, integers

REAL, COMPLEX = floats(3, 4, 6), floats(3, 4, 6, dtype="c16")
OF_REAL = fft.rfft, fft.ihfft, fft.rfft2, fft.rfftn
ONE_AXIS = fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft
SEVERAL = fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2, fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn


def signal(function):
    return REAL if function in OF_REAL else COMPLEX


X, Y, WEIGHTS = floats(50), floats(50, seed=1), floats(50, seed=2)
NODES = np.array([-1.0, 0, 0.5, 1.5])

CASES = [
    *(close(function, signal(function)) for function in ONE_AXIS + SEVERAL),
    *(close(function, signal(function), 7, 1, "ortho") for function in ONE_AXIS),
    *(close(function, signal(function), 4, norm="forward") for function in ONE_AXIS),
    *(close(function, signal(function), (5, -1), (2, 0), "forward") for function in SEVERAL),
    close(fft.fft, integers(5)),
    close(fft.irfft, floats(5)),
    close(fft.fft, floats(0, 4)),
    close(fft.fft, floats(4), out=np.zeros(4, complex)),
    *(
        Case(function, floats(2, 8, dtype=dtype)).expect(rtol=rtol, emulated=False)
        for function in (fft.fft, fft.rfft, fft.irfft, fft.irfft2)
        for dtype, rtol in (("f2", 4e-3), ("f4", 1e-5))
    ),
    refused(TypeError, fft.rfft, COMPLEX),
    refused(ValueError, fft.fft, REAL, 0),
    refused(ValueError, fft.fft, floats(0)),
    refused(ValueError, fft.irfft, floats(1)),
    refused(ValueError, fft.fft, REAL, norm="unit"),
    refused(ValueError, fft.fftn, REAL, (2, 2), (0,)),
    refused(IndexError, fft.fft, REAL, axis=3),
    Case(np.bincount, integers(30)).expect(waits=True),
    Case(np.bincount, flags(30), minlength=4).expect(waits=True),
    close(np.bincount, integers(50, dtype="u1"), WEIGHTS).expect(waits=True),
    Case(np.bincount, integers(0), minlength=2),
    refused(ValueError, np.bincount, np.array([1, -1])),
    refused(ValueError, np.bincount, integers(3), floats(4)),
    refused(ValueError, np.bincount, integers(3), minlength=-1),
    refused(ValueError, np.bincount, integers(2, 2)),
    refused(TypeError, np.bincount, floats(3)),
    Case(np.histogram, X),
    Case(np.histogram, X.astype("f4").reshape(5, 10), 7).expect(emulated=False),
    Case(np.histogram, integers(40), 9),
    Case(np.histogram, np.ones(3), 2),
    Case(np.histogram, floats(0), 2),
    Case(np.histogram, np.array([np.nan, -1, 0, 0.5, 1, np.inf]), 2, (0, 1)),
    Case(np.histogram, X, 4, (np.array(-1.0), 1)),
    Case(np.histogram, X, [-1, 0, 2]),
    close(np.histogram, X, NODES, weights=WEIGHTS),
    close(np.histogram, X, density=True, weights=abs(WEIGHTS)),
    Case(np.histogram, X, weights=integers(50, dtype="i2")).expect(emulated=False),
    close(np.histogram, X, weights=floats(50, dtype="c16")).expect(emulated=False),
    Case(np.histogram, X, "auto").expect(cpu_only=True),
    refused(ValueError, np.histogram, X, 0),
    refused(ValueError, np.histogram, X, [1, 0]),
    refused(ValueError, np.histogram, X, 3, (1, 0)),
    refused(ValueError, np.histogram, X, weights=NODES),
    refused(TypeError, np.histogram, X, 2.5),
    Case(np.histogram_bin_edges, X, 5),
    Case(np.histogram_bin_edges, X, NODES).expect(views=False),
    Case(np.histogramdd, floats(30, 3), (2, 3, 4)),
    Case(np.histogramdd, X),
    close(np.histogramdd, [X, Y], [NODES, 3], [None, (-1, 1)], True, abs(WEIGHTS)),
    refused(ValueError, np.histogramdd, floats(30, 3), (2, 3)),
    Case(np.histogram2d, X, Y, 3),
    close(np.histogram2d, X, Y, NODES, weights=WEIGHTS),
    refused(ValueError, np.histogram2d, X, NODES),
    Case(np.digitize, X.reshape(5, 10), NODES),
    Case(np.digitize, NODES, NODES[::-1], right=True),
    Case(np.digitize, 0.7, NODES),
    refused(TypeError, np.digitize, floats(2, dtype="c16"), NODES),
    close(np.interp, X.reshape(5, 10).T, NODES, floats(4)),
    close(np.interp, X, [0, 1], integers(2), left=np.nan, right=np.array(7)),
    close(np.interp, X, NODES, floats(4, dtype="c16"), period=3),
    close(np.interp, 0.2, NODES, floats(4)),
    refused(ValueError, np.interp, X, NODES, Y),
    refused(ValueError, np.interp, X, floats(0), floats(0)),
    refused(ValueError, np.interp, X, NODES, NODES, period=0),
    close(np.polyfit, X, Y, 2),
    close(np.polyfit, integers(50), floats(50, 2), 1, w=WEIGHTS, cov=True),
    close(np.polyfit, X, Y, 2, cov="unscaled"),
    close(np.polyfit, X, Y, 3, 1e-12, full=True).expect(waits=True),
    refused(TypeError, np.polyfit, X, NODES, 1),
    refused(ValueError, np.polyfit, X, Y, -1),
    *(
        Case(np.roots, np.array(p)).expect(compare=same_eigenvalues, waits=True)
        for p in ([1, -3, 2], [0.0, 1, 0, 4, 0], [3.0, 0], [0.0, 0], [1j, 2])
    ),
    refused(ValueError, np.roots, REAL),
]
for case in CASES:  # NumPy returns the very array of edges that it was given
    if case.function in (np.histogram, np.histogramdd, np.histogram2d):
        case.expect(views=False)
