"""What `watch` adds to a small GPU call. The peer is safearray itself, outside any watch."""

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import safearray as sa

from ._case import Case, Suite
from ._libraries import CHECKED, TORCH
from ._meters import Call, Timer, synchronized_seconds
from ._operations import add_at, divide
from ._targets import Ratio

UNWATCHED = "unwatched"
SIZE, TARGETS = 1024, (Ratio(1.10, UNWATCHED),)


class WatchedCase(Case):
    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        calls = super().bind(device, inputs)
        call = calls[CHECKED]
        # One watch stays open over all the calls, in a context that the others do not share.
        contexts = {name: contextvars.copy_context() for name in (CHECKED, UNWATCHED)}
        contexts[CHECKED].run(sa.watch().__enter__)
        for name, context in contexts.items():
            calls[name] = call._replace(function=functools.partial(context.run, call.function))
        return calls


class Watch(Suite):
    # Enough calls that every sample includes the watch's periodic merging.
    meter = Timer(synchronized_seconds, calls=2048)
    cases = (
        WatchedCase(f"divide in a watch, {SIZE} float32", lambda r: r.pair(SIZE), divide, TARGETS),
        WatchedCase(
            f"add.at in a watch, {SIZE} float32",
            lambda r: r.scatter((SIZE,), SIZE, "float32"),
            add_at,
            TARGETS,
            spellings={TORCH: None},
            in_place=True,
        ),
    )
