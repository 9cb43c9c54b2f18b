"""Runs plans: allocates their results, reserves their slots and launches their kernels."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from safearray._cuda.codegen import render
from safearray._cuda.pages import SLOT_BYTES, SLOTS, Pages
from safearray._cuda.plan import Allocation, Launch, Plan
from safearray._cuda.runtime import Runtime
from safearray._ops.dtypes import Raw
from safearray._status.errors import NO_ERRORS
from safearray._status.history import CLEAN, History
from safearray._status.origin import Check, capture_origin


class Ready(NamedTuple):
    """A plan with its kernels loaded. Each launch is a handle, a size and an argument packer."""

    launches: tuple[tuple[int, int, int, Callable[..., None], bytes], ...]
    checks: tuple[Check, ...]
    results: tuple[Allocation, ...]


class Launcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pages = Pages(runtime)

    def prepare(self, plan: Plan) -> Ready:
        with self._runtime.current():
            return Ready(tuple(map(self._load, plan.launches)), plan.checks, plan.results)

    def _load(self, launch: Launch) -> tuple[int, int, int, Callable[..., None], bytes]:
        function = self._runtime.load(render(launch.kernel), launch.kernel.name)
        data = "".join("16s" if by_value else "Q8x" for by_value in launch.by_value)
        layout = struct.Struct(f"=Q{data}{len(launch.geometry)}s")
        return function, launch.blocks, launch.threads, layout.pack_into, launch.geometry

    def run(
        self, ready: Ready, data: list[Any], trailing: Sequence[bytes] = ()
    ) -> tuple[list[Raw], History]:
        """The kernels' data are `data`, then the results' addresses, then `trailing`.

        This is the hot path of every GPU operation, which is why it is one function.
        """
        runtime = self._runtime
        if runtime.current_device() != runtime.index:
            with runtime.current():
                return self.run(ready, data, trailing)
        launches, checks, allocations = ready
        results = []
        for dtype, shape, axes in allocations:
            result = runtime.array_type(shape, dtype)
            data.append(result.data.ptr)
            results.append(result if axes is None else result.transpose(axes))
        if not launches:
            return results, CLEAN

        stream = runtime.current_stream(runtime.index)
        handle = stream.ptr
        try:
            desk = self._pages.local.desk
        except AttributeError:
            desk = self._pages.open_desk()
        # Opening a page also gives a new thread the CUDA context that a launch needs.
        page, count = desk.pages.get(handle), len(checks)
        if page is None or page.used + count > SLOTS:
            page = self._pages.turn(desk, stream)
        first, history = page.used, CLEAN
        if count:
            page.used = first + count
            page.notes.append((first, checks, capture_origin()))
            history = History(NO_ERRORS, {page: (1 << count) - 1 << first})

        slots = page.address + first * SLOT_BYTES
        for function, blocks, threads, pack, geometry in launches:
            pack(desk.argument, 0, slots, *data, *trailing, geometry)
            runtime.launch(function, blocks, 1, 1, threads, 1, 1, 0, handle, desk.table, 0)
        return results, history
