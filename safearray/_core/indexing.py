"""Reading, assigning and updating through an index."""

import functools
from typing import Any

import numpy as np

from safearray._backends.protocol import Backend
from safearray._backends.views import dtype_of, have_one_shape, ndim_of
from safearray._core.bind import (
    as_target,
    as_writeable,
    bind_on,
    bind_to,
    can_write_later,
    require_broadcast,
    shape_of,
)
from safearray._core.casts import convert_scalars, copy_of, lowered_cast, warn_of_lost_parts
from safearray._core.commit import commit, result_of
from safearray._core.creation import from_literal
from safearray._core.defer.operations import deferred
from safearray._core.defer.recorder import admit, note_undeferred, recorder_of
from safearray._core.keys import (
    UNPARSED,
    Parsed,
    count_integers,
    normalized,
    parse,
    select,
    select_for_writing,
    with_cells,
)
from safearray._core.plans import Key, Lowered
from safearray._core.storage import (
    Tracked,
    array_on,
    before_writing,
    new_array,
    outline,
    ready,
    tracked,
)
from safearray._ir.detection import detecting_update
from safearray._ir.dtypes import Shape, View, native, require_supported
from safearray._ir.lowering import Update, lower_cast, lower_update
from safearray._ir.powers import POWER, refuse_negative
from safearray._ir.selection import Selection
from safearray._ir.table import Op
from safearray._native import unchecked
from safearray._status.activity import count_call
from safearray._status.fault import Kind
from safearray._status.history import History, merge
from safearray._status.origin import recast
from safearray._status.policy import current_policy, detected_kinds
from safearray._status.reactions import as_one_operation, may_be_strict_about, react

_ASSIGNMENT = object()
_OUT_OF_BOUNDS = Kind.OUT_OF_BOUNDS


def getitem(x: Tracked, key: Any, op: str = "getitem") -> Any:
    backend, integers = x._home.backend, count_integers(key)
    if integers == UNPARSED:
        key = normalized(key, backend)
        integers = count_integers(key)
    if integers == UNPARSED:
        count_call()
        parsed = parse(x, key)
        note_undeferred(op)
        made = backend.gather(select(parsed, backend), op)
        return result_of(made.result, backend, merge(x._home.history, parsed.history), made.history)
    if integers >= 0 and integers == ndim_of(x._form):
        if backend.on_host:
            ready(x)
            return new_array(backend.element(x._form, key), backend, x._home.history, True)
        cell = backend.part(outline(x), key)
        return copy_of(array_on(x._home, cell, True))
    part = outline(x)[key]
    view: Any = array_on(x._home, part, False)
    return copy_of(view) if x._scalar else view


def for_offsets(op: str, low: Any, size: Any) -> str:
    """The name of a read through signed indices, less `low`, that have been made unsigned."""
    return recast(op, functools.partial(_as_given, low, size))


def _as_given(low: Any, size: Any, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return (operands[0] + low + 2**63) % 2**64 - 2**63, size


def setitem(x: Tracked, key: Any, value: Any) -> None:
    given = tracked(value)
    if given is None and isinstance(value, (list, tuple, range)):  # whose conversion can fault
        as_one_operation(_assign_sequence, x, key, value)
        return
    count_call()
    if given is not None and given._home.backlog is not None:
        if assign_deferred(x, key, given):
            return
        ready(given)  # before the target is guarded against it
    note_undeferred("setitem")
    backend = as_target(x)._home.backend
    parsed: Parsed | None = None
    if count_integers(key) == UNPARSED:
        key = normalized(key, backend)
        parsed = parse(x, key) if count_integers(key) == UNPARSED else None
    operands = [value, x]
    bound = bind_to(x, operands)
    lowered = _lowered_assignment(bound.key)
    own = convert_scalars(lowered, operands)
    source, inherited = operands[0], bound.inherited
    if lowered.discards_imaginary:
        warn_of_lost_parts(lowered.program)
    if parsed is not None:
        found = _assign_through(backend, parsed, source, x._form)
        inherited = merge(inherited, parsed.history)
    elif lowered.conversions or not ndim_of(source):
        found = lowered.on(backend).fill(x._form, key, source)
    else:
        part = backend.part(x._form, key)
        if not have_one_shape(source, part):
            source = fitted(source, part.shape, part.ndim)
        found = lowered.on(backend).run([source], [part], None, "K").history
    commit((x,), inherited, merge(own, found))


def assign_deferred(x: Tracked, key: Any, value: Tracked) -> bool:
    """Let the value's kernel write it. False where that cannot be."""
    backend = x._home.backend
    if value._home.backend is not backend or not can_write_later(x):
        return False
    if count_integers(key) == UNPARSED:
        return False
    part = backend.part(outline(x), key)
    operands: list[Any] = [value]
    operation = admit(backend, operands, x) if ndim_of(value._form) <= ndim_of(part) else None
    if operation is None:
        return False
    require_broadcast(value._form.shape, part.shape)
    bound = bind_on(backend, operands, 1, 1, operation)
    lowered = _lowered_assignment(bound.key.then(dtype_of(part)))
    if lowered.discards_imaginary:
        warn_of_lost_parts(lowered.program)
    recorder_of(operation).write(operation, lowered, operands, bound.inherited, x, part)
    return True


def _assign_sequence(x: Tracked, key: Any, value: Any) -> None:
    as_target(x)
    setitem(x, key, from_literal(value, native(x._view.dtype), x._storage.backend))


def _lowered_assignment(kinds: Key) -> Lowered:
    """The kinds are the value's and the target's. A scalar is converted on the host."""
    key = kinds.then(_ASSIGNMENT)
    if key.plan is None:
        source, target = kinds.parts()
        dtype, is_scalar = native(target), isinstance(source, type)
        program = lower_cast(dtype if is_scalar else source, dtype)
        key.plan = Lowered(program, ((0, dtype),) if is_scalar else ())
    return unchecked(Lowered, key.plan).as_detected()


def _assign_through(backend: Backend, parsed: Parsed, value: View, whole: View) -> History:
    if value.ndim > 1 and _is_full_mask(parsed.arrays, whole.ndim):
        raise TypeError(
            "assignment through a boolean mask needs a 0- or 1-dimensional value, got "
            f"{value.ndim} dimensions"
        )
    selection: Selection
    selection, shape = select_for_writing(parsed, backend, value.shape)
    value = fitted(value, shape, len(shape) if selection.mask is None else selection.view.ndim)
    return scatter(backend, lower_update(None, whole.dtype, value.dtype), selection, [value])


def scatter(backend: Backend, update: Update, selection: Selection, values: list[View]) -> History:
    """Under `strict`, a bad index raises before anything is written, as in NumPy."""
    policy = current_policy()
    if may_be_strict_about(_OUT_OF_BOUNDS, policy) and selection.indices:
        react(backend.check_bounds(selection, update.name), policy, True)
    update = _as_detected(update, selection, values)
    if policy.is_deterministic and (update.op is not None or values[0].size > 1):
        update = update._replace(is_ordered=True)
    return backend.scatter(update, selection, values)


def _as_detected(update: Update, selection: Selection, values: list[View]) -> Update:
    kinds = detected_kinds()
    if kinds is None:
        return update
    may_differ: bool = len(selection.indices) > 0 and len(values) > 0 and values[0].size > 1
    return detecting_update(update, kinds if may_differ else kinds & ~Kind.DUPLICATE_INDEX)


def _is_full_mask(arrays: tuple[View, ...], ndim: int) -> bool:
    return len(arrays) == 1 and arrays[0].dtype.kind == "b" and arrays[0].ndim == ndim > 1


def fitted(value: View, shape: Shape, ndim: int) -> View:
    """Assignment drops a value's extra leading axes if they have length 1."""
    own: Shape = value.shape
    extra = len(own) - len(shape)
    require_broadcast(own[extra:] if extra > 0 and set(own[:extra]) == {1} else own, shape)
    return value.reshape(own[len(own) - ndim :]) if len(own) > ndim else value


def at(op: Op, array: Any, key: Any, *operands: Any) -> None:
    count_call()
    ufunc = op.function
    if ufunc.nout != 1:
        raise ValueError("Only single output ufuncs supported at this time")
    if len(operands) != ufunc.nin - 1:
        raise ValueError(f"{op.name}.at takes {ufunc.nin - 1} operands after the index")
    target = as_writeable(array)
    parsed = with_cells(target, key)
    if target is array and operands and _update_deferred(op, target, parsed, tracked(operands[0])):
        return
    note_undeferred(f"{op.name}.at")
    values: list[Any] = [*operands, target]
    bound = bind_to(target, values)
    before_writing(target, target._form)
    dtype = values.pop().dtype
    if op is POWER:
        refuse_negative(values[0], np.promote_types(dtype, np.int64))
    values = [value if hasattr(value, "dtype") else _as_default_dtype(value) for value in values]
    shape = shape_of(values[0]) if values else ()
    selection, selected = select_for_writing(parsed, bound.backend, shape)
    require_broadcast(shape, selected)
    update = lower_update(op, dtype, *[value.dtype for value in values])
    warn_of_lost_parts(update.program)
    own = scatter(bound.backend, update, selection, values)
    commit((array,), merge(bound.inherited, parsed.history), own)


def _update_deferred(op: Op, x: Tracked, parsed: Parsed, value: Tracked | None) -> bool:
    """Let the value's kernel scatter it, through integer arrays for the leading axes."""
    backend = x._home.backend
    if value is None or value._home.memory is not None or value._home.backend is not backend:
        return False
    if op is POWER or parsed.axis or not parsed.arrays or not can_write_later(x):
        return False
    has_masks: bool = "b" in [array.dtype.kind for array in parsed.arrays]
    policy = current_policy()
    if has_masks or policy.is_deterministic or may_be_strict_about(_OUT_OF_BOUNDS, policy):
        return False
    selection = select(parsed, backend)
    operands: list[Any] = [value]
    operation = admit(backend, operands, x) if value._form.shape == selection.shape else None
    source = (
        None if operation is None else deferred(recorder_of(operation).operand(operation, value))
    )
    if operation is None or source is None:
        return False
    update = _as_detected(lower_update(op, dtype_of(x._form), source.dtype), selection, [])
    warn_of_lost_parts(update.program)
    recorder_of(operation).scatter(operation, update, selection, source, parsed.history, x)
    return True


def _as_default_dtype(scalar: Any) -> View:
    """Unlike a call, `ufunc.at` does not adapt a Python scalar to the array's dtype."""
    array = np.asarray(scalar)
    require_supported(array.dtype)
    return array[()]


def copy_into(out: Any, result: Tracked, casting: Any = "unsafe") -> Any:
    """Honour `out=` for a function that has made its result elsewhere."""
    ready(result)
    target = as_target(out)
    bound = bind_to(target, [result, target])
    source, view = result._view, target._view
    if source.shape != view.shape:
        raise ValueError(f"out has shape {view.shape}, and the result {source.shape}")
    if not np.can_cast(source.dtype, view.dtype, casting):
        raise TypeError(
            f"Cannot cast the result from {source.dtype} to {view.dtype} with rule {casting!r}"
        )
    plan = lowered_cast(source.dtype, view.dtype).on(bound.backend)
    commit((out,), bound.inherited, plan.run([source], [view], None, "K").history)
    return out
