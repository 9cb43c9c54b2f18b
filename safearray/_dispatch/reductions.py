"""A ufunc's `reduce`, `accumulate` and `reduceat`."""

from typing import Any

from safearray._dispatch.folds import NO_VALUE, reduce_by
from safearray._ops.recipes import Recipe, is_reorderable
from safearray._ops.reduction import Reducer
from safearray._ops.table import Op


def reduce(
    op: Op,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    if not is_reorderable(op.function):
        raise NotImplementedError(f"{op.name}.reduce")
    recipe = Recipe(f"{op.name}.reduce", Reducer.FOLD, op.function)
    out = out[0] if isinstance(out, tuple) else out
    return reduce_by(recipe, array, axis, dtype, out, keepdims, initial, where)


def accumulate(op: Op, array: Any, **options: Any) -> Any:
    raise NotImplementedError(f"{op.name}.accumulate")


def reduceat(op: Op, array: Any, indices: Any, **options: Any) -> Any:
    raise NotImplementedError(f"{op.name}.reduceat")
