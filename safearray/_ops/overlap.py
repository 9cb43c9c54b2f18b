"""Whether two NumPy arrays may have an element in common."""

from typing import Any

import numpy as np

from safearray._ops.dtypes import Raw

# Enough to tell interleaved views apart. NumPy 2.4's stubs allow only 0 and -1.
_EFFORT: Any = 1000


def may_overlap(a: Raw, b: Raw) -> bool:
    return bool(np.may_share_memory(a, b, max_work=_EFFORT))
