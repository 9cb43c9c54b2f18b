"""NumPy's error settings as a checked program sees them: without our listener.

What the program itself sets to "ignore" is *acknowledged*.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._status.errstate import CATEGORIES
from safearray._status.events import apply, listen, users_settings
from safearray._status.policy import amend, current_policy, pop, push


def geterr() -> dict[str, Any]:
    return users_settings()[0]


def geterrcall() -> Any:
    return users_settings()[1]


def seterr(
    all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None
) -> Any:
    modes, old = {"divide": divide, "over": over, "under": under, "invalid": invalid}, geterr()
    amend(acknowledged=_acknowledged({"all": all, **modes}))
    _apply({name: mode or all or old[name] for name, mode in modes.items()}, geterrcall())
    return old


def seterrcall(func: Any) -> Any:
    old = geterrcall()
    _apply(geterr(), func)
    return old


def _apply(modes: dict[str, Any], handler: Any) -> None:
    apply(modes, handler)
    listen(current_policy().acknowledged)


def _acknowledged(modes: dict[str, Any]) -> Any:
    kinds = current_policy().acknowledged
    for name, kind in CATEGORIES.items():
        if mode := modes.get(name) or modes.get("all"):
            kinds = kinds | kind if mode == "ignore" else kinds & ~kind
    return kinds


class errstate:
    __doc__ = np.errstate.__doc__

    def __init__(self, **settings: Any) -> None:
        self._settings, self._real = settings, np.errstate(**settings)

    def __enter__(self) -> None:
        modes, handler = geterr(), self._settings.get("call", geterrcall())
        asked = {name: self._settings.get(name) or self._settings.get("all") for name in modes}
        self._real.__enter__()  # which will restore everything
        push(acknowledged=_acknowledged(self._settings))
        _apply({name: asked[name] or modes[name] for name in modes}, handler)

    def __exit__(self, *exception: Any) -> None:
        pop()
        self._real.__exit__(*exception)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with errstate(**self._settings):
                return function(*args, **kwargs)

        return call
