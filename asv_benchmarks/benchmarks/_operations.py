"""Operations that several areas measure. Each takes a library's namespace, then its arrays."""

from typing import Any

import safearray as sa


def divide(xp: Any, a: Any, b: Any) -> Any:
    return a / b


def divide_by_scalar(xp: Any, a: Any) -> Any:
    return a / 3.0


def divide_in_place(xp: Any, a: Any, b: Any) -> Any:
    a /= b
    return a


def add_at(xp: Any, target: Any, index: Any, values: Any) -> Any:
    xp.add.at(target, index, values)
    return target


def index_add(torch: Any, target: Any, index: Any, values: Any) -> Any:
    return target.index_add_(0, index, values)


def check_numerics(xp: Any, a: Any, spare: Any) -> Any:
    return sa.check_numerics(a)


def copy(xp: Any, a: Any, spare: Any) -> Any:
    xp.copyto(spare, a)
    return spare
