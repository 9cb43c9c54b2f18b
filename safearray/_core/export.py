"""Values on their way out to plain Python and NumPy."""

from typing import Any

import numpy as np

from safearray._core.devices import CPU
from safearray._core.tracked import Tracked
from safearray._ir.dtypes import Raw
from safearray._status.history import CLEAN
from safearray._status.reactions import warn_of


def to_host(x: Tracked) -> Raw:
    """The values as a NumPy array, waiting for the device if need be. Warns of faults."""
    if (history := x._register.history) is not CLEAN:
        warn_of(history.read(), "plain Python or NumPy data")
    return x._backend.to_host(x._data)


def to_scalar(x: Tracked) -> Raw:
    """As `to_host`, for a conversion that NumPy refuses unless there is one element."""
    data = x._data
    return to_host(x) if data.size == 1 else np.broadcast_to(np.zeros((), data.dtype), data.shape)


def require_host(x: Tracked) -> None:
    if x._backend is not CPU:
        raise TypeError(
            f"NumPy cannot read an array on {x._backend.name}; copy it to the host first, with "
            "x.to_device('cpu')"
        )


def to_numpy(x: Tracked, dtype: Any, copy: bool | None) -> Raw:
    require_host(x)
    return np.array(to_host(x), dtype, copy=True if x._scalar and copy is None else copy)


def describe(x: Tracked) -> str:
    """The values as NumPy shows them, and a line about any faults."""
    prefix, host = "SafeArray(", x._backend.to_host(x._data)
    extras = [] if host.size else [f"shape={host.shape}"]
    extras += [f"dtype={host.dtype}"] + [f"device={x._backend.name!r}"] * (x._backend is not CPU)
    text = f"{prefix}{np.array2string(host, separator=', ', prefix=prefix)}, {', '.join(extras)})"
    if errors := x._register.history.read():
        more = f" (and {len(errors) - 1} more in .errors)" if len(errors) > 1 else ""
        text += f"\n# {errors.first}{more}"
    return text
