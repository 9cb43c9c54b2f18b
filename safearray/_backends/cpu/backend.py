"""The CPU behind the interface that dispatch expects of a backend."""

import contextlib
import operator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from safearray._backends.cpu.accumulate import accumulate, reduceat
from safearray._backends.cpu.bound import bind_elementwise, bind_reduce, bind_scatter
from safearray._backends.cpu.bounds import check_bounds
from safearray._backends.cpu.chain import run_chain
from safearray._backends.cpu.elementwise import elementwise
from safearray._backends.cpu.gather import gather
from safearray._backends.cpu.reduce import reduce
from safearray._backends.cpu.scatter import scatter
from safearray._backends.cpu.summary import summarize
from safearray._ir.dtypes import Raw


class CpuBackend:
    name = "cpu"
    xp: Any = np
    # All that decides how a call on an array runs.
    form = operator.attrgetter("dtype")

    elementwise = staticmethod(elementwise)
    reduce = staticmethod(reduce)
    accumulate = staticmethod(accumulate)
    reduceat = staticmethod(reduceat)
    chain = staticmethod(run_chain)
    bind_elementwise = staticmethod(bind_elementwise)
    bind_reduce = staticmethod(bind_reduce)
    bind_scatter = staticmethod(bind_scatter)
    check_bounds = staticmethod(check_bounds)
    gather = staticmethod(gather)
    scatter = staticmethod(scatter)
    summarize = staticmethod(summarize)

    def current(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def from_host(self, array: Raw) -> Raw:
        return array

    def to_host(self, array: Raw) -> Raw:
        return array

    def is_view(self, result: Raw, source: Raw) -> bool:
        """Whether `result`, which some function made from `source`, is a view and not a copy."""
        if result.size:
            return bool(np.may_share_memory(result, source))
        return result is source or result.base is not None

    def overlaps(self, a: Raw, b: Raw) -> bool:
        return bool(np.may_share_memory(a, b, max_work=1000))  # type: ignore[arg-type, unused-ignore]

    def is_same_view(self, a: Raw, b: Raw) -> bool:
        same_layout = (a.dtype, a.shape, a.strides) == (b.dtype, b.shape, b.strides)
        return same_layout and a.ctypes.data == b.ctypes.data
