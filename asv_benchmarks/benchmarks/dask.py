"""Divide and sum two arrays of 4 GiB each, in chunks, on a cluster of two processes."""

import contextlib
import importlib
import importlib.util
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import safearray as sa

from ._case import Case, Suite
from ._libraries import CHECKED, NUMPY
from ._meters import Call, Timer, wall_seconds
from ._targets import PeakMemory, Ratio, Target

SIZE, CHUNK = 1 << 29, 1 << 22  # float64
SECONDS_PER_READING = 0.002


def filled(start: float, block_id: tuple[int]) -> Any:
    """As cheap as real memory can be, so that making the data hides little of the checks' cost."""
    return np.full(CHUNK, start + block_id[0])


def divide_and_sum(wrap: Callable[[Any], Any]) -> Any:
    da = importlib.import_module("dask.array")
    layout = {"chunks": ((CHUNK,) * (SIZE // CHUNK),), "meta": np.empty(0)}
    # New names, so that no run is given the results of the last.
    x, y = (
        da.map_blocks(filled, n, name=f"filled-{uuid.uuid4().hex}", **layout) for n in (3.0, 1.0)
    )
    return (wrap(x) / wrap(y)).sum().compute()


def case(name: str, target: Target) -> Case:
    return Case(
        name,
        lambda random: (),
        lambda xp: divide_and_sum(lambda x: x),
        [target],
        spellings={CHECKED: lambda xp: divide_and_sum(sa.dask.wrap)},
    )


class WorkerPeak:
    """The most resident memory that the workers held together, their interpreters included."""

    unit = "MiB"

    def peak_bytes(self, call: Call) -> int:
        pids = importlib.import_module("distributed").get_client().run(os.getpid).values()
        workers = list(map(importlib.import_module("psutil").Process, pids))
        readings, finished = [], threading.Event()

        def read() -> None:
            while not finished.wait(SECONDS_PER_READING):
                readings.append(sum(worker.memory_info().rss for worker in workers))

        threading.Thread(target=read).start()
        try:
            call.function()
        finally:
            finished.set()
        return max(readings)

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        return {name: self.peak_bytes(call) / 2**20 for name, call in contestants.items()}


class OnCluster:
    device = "cpu"

    def can_run(self) -> bool:
        return importlib.util.find_spec("distributed") is not None

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        distributed = importlib.import_module("distributed")
        with (
            distributed.LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            ) as cluster,
            distributed.Client(cluster),
        ):
            yield


class Time(OnCluster, Suite):
    meter = Timer(wall_seconds, calls=1)
    cases = (case("chunked divide and sum", Ratio(1.25, NUMPY)),)


class Memory(OnCluster, Suite):
    meter = WorkerPeak()
    cases = (case("memory of chunked divide and sum", PeakMemory(1024)),)
