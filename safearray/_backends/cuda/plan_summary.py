"""Plans the kernel of `summary.cuh`, which is a reduction with a result of several words. Pure."""

import numpy as np

from safearray._backends.cuda.codegen import c_type
from safearray._backends.cuda.geometry import Layout
from safearray._backends.cuda.plan import Allocation, Plan
from safearray._backends.cuda.plan_reduce import plan_reduce
from safearray._ir.dtypes import DType, Raw, is_inexact
from safearray._ir.program import Builder
from safearray._ir.reduction import Reducer, Reduction
from safearray._ir.summary import Summary

_WORD = np.dtype(np.uint64)
_COUNTS, _WORDS = 4, 6  # as `Census` in summary.cuh


def plan_summary(source: Layout, processors: int) -> Plan:
    element = c_type(source.dtype)
    reading = Reduction("summarize", Reducer.FOLD, None, Builder([source.dtype]).finish([0]), _WORD)
    plan = plan_reduce(reading, [source], tuple(range(len(source.shape))), processors)
    members = (f"using Result = Summarizer<{element}>::Result;",)
    kernel = plan.launches[0].kernel._replace(loop="summary", policy=element, members=members)
    partials = Allocation(_WORD, (plan.launches[0].blocks, _WORDS), None)
    return plan._replace(
        launches=tuple(launch._replace(kernel=kernel) for launch in plan.launches),
        results=(Allocation(_WORD, (_WORDS,), None), partials)[: len(plan.results)],
    )


def read_summary(words: Raw, dtype: DType, size: int) -> Summary:
    """Decode the kernel's result, once it is on the host."""
    wide = np.float64 if is_inexact(dtype) else np.int64 if dtype.kind == "i" else np.uint64
    lowest, highest = words[_COUNTS:].view(wide).tolist()
    finite_range = (lowest, highest) if lowest <= highest else ()
    return Summary(size, *words[:_COUNTS].tolist(), *finite_range)
