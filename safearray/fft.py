"""The array API's Fourier transform extension, and the rest of `numpy.fft`."""

import numpy.fft as _fft

from safearray._namespace.frequencies import fftfreq, rfftfreq
from safearray._namespace.wrappers import checked as _checked

# fmt: off
__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]
# fmt: on

fft = _checked(_fft.fft)
fft2 = _checked(_fft.fft2)
fftn = _checked(_fft.fftn)
fftshift = _checked(_fft.fftshift)
hfft = _checked(_fft.hfft)
ifft = _checked(_fft.ifft)
ifft2 = _checked(_fft.ifft2)
ifftn = _checked(_fft.ifftn)
ifftshift = _checked(_fft.ifftshift)
ihfft = _checked(_fft.ihfft)
irfft = _checked(_fft.irfft)
irfft2 = _checked(_fft.irfft2)
irfftn = _checked(_fft.irfftn)
rfft = _checked(_fft.rfft)
rfft2 = _checked(_fft.rfft2)
rfftn = _checked(_fft.rfftn)
