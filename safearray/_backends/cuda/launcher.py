"""Runs plans: allocates their results, reserves their slots and launches their kernels."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safearray._backends.cuda.codegen import render
from safearray._backends.cuda.pages import ARGUMENT_BYTES, SLOT_BYTES, Pages
from safearray._backends.cuda.plan import Launch, Plan
from safearray._backends.cuda.runtime import Runtime
from safearray._ir.dtypes import Raw
from safearray._status.errors import NO_ERRORS
from safearray._status.history import CLEAN, History
from safearray._status.origin import capture_origin

# Takes the operands, and any scalars that follow the results among the kernels' data.
Ready = Callable[..., tuple[list[Raw], History]]

_DATUM_FORMATS = {True: "16s", False: "Q8x", None: "16x"}
_new = object.__new__


class Launcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pages = Pages(runtime)

    def prepare(self, plan: Plan) -> Ready:
        """Load a plan's kernels.

        What this returns is the hot path of every GPU operation, which is why it is one function
        and finds all that it needs in its closure.
        """
        runtime, pages, local = self._runtime, self._pages, self._pages.local
        with runtime.current():
            launches = tuple(map(self._load, plan.launches))
        index, array_type, allocate = runtime.index, runtime.array_type, runtime.allocate
        current_device, current_stream = runtime.current_device, runtime.current_stream
        launch, checks, allocations = runtime.launch, plan.checks, plan.results
        count, all_slots = len(checks), (1 << len(checks)) - 1

        def run(operands: Sequence[Raw], trailing: Sequence[bytes] = ()) -> Any:
            if current_device() != index:
                with runtime.current():
                    return run(operands, trailing)
            data, results = [], []
            for x in operands:
                data.append(x.data.ptr if isinstance(x, array_type) else as_bytes(x))
            for dtype, shape, axes in allocations:
                result = allocate(shape, dtype)
                data.append(result.data.ptr)
                results.append(result if axes is None else result.transpose(axes))
            if not launches:
                return results, CLEAN

            stream = current_stream(index)
            handle = stream.ptr
            if handle and stream.is_capturing():
                raise RuntimeError(_CAPTURING)
            try:
                desk = local.desk
            except AttributeError:
                desk = pages.open_desk()
            if desk.busy:
                desk = pages.open_desk()
            desk.busy = True
            # Opening a page also gives a new thread the CUDA context that a launch needs.
            page = desk.pages.get(handle)
            if page is None or page.used + count > page.capacity:
                page = pages.turn(desk, stream, count)
            first, history = page.used, CLEAN
            if count:
                page.used = first + count
                page.notes.append((first, checks, capture_origin()))
                history = _new(History)
                history.state = NO_ERRORS, {page: all_slots << first}

            slots = page.address + first * SLOT_BYTES
            for function, blocks, threads, pack, geometry in launches:
                pack(desk.argument, 0, slots, *data, *trailing, geometry)
                launch(function, blocks, 1, 1, threads, 1, 1, 0, handle, desk.table, 0)
            desk.busy = False
            return results, history

        return run

    def _load(self, launch: Launch) -> tuple[int, int, int, Callable[..., None], bytes]:
        data = "".join(_DATUM_FORMATS[by_value] for by_value in launch.by_value)
        layout = struct.Struct(f"=Q{data}{len(launch.geometry)}s")
        if layout.size > ARGUMENT_BYTES:
            raise ValueError(
                f"a kernel's arguments may take {ARGUMENT_BYTES} bytes, and this one's would take "
                f"{layout.size}; use fewer operands or fewer axes in one operation"
            )
        function = self._runtime.load(render(launch.kernel), launch.kernel.name)
        return function, launch.blocks, launch.threads, layout.pack_into, launch.geometry


_CAPTURING = (
    "safearray cannot run while a CUDA graph is being captured, because a replay's faults would "
    "reach no register; capture plain CuPy code, and check its results with check_numerics"
)


def as_bytes(scalar: Raw) -> bytes:
    """A NumPy scalar or 0-d array as a kernel takes it."""
    pack = _PACKERS.get(type(scalar))
    return pack(scalar) if pack else bytes(scalar[()].tobytes())


# For the common types, several times as fast as `tobytes`.
_PACKERS = {np.dtype(code).type: struct.Struct(code).pack for code in "fdilq"}
