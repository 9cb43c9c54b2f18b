"""Scalar arguments. Arithmetic on them goes on a tape, which the host replays at each call."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

_ANY: Any = object()
NUMBERS = (int, float, complex, np.generic)


class _Entry(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    expected: Any  # what the trace relied on the result being, if anything


class Tape:
    def __init__(self, with_arrays: Callable[..., Any]) -> None:
        """`with_arrays` traces a ufunc's method, given its inputs and options."""
        self.with_arrays = with_arrays
        self._entries: list[_Entry] = []
        self._size = 0

    def take(self, value: Any) -> "Scalar":
        """The next scalar: first the arguments, then each entry's result."""
        self._size += 1
        return Scalar(self, self._size - 1, value)

    def compute(self, function: Callable[..., Any], *args: Any) -> Any:
        result = function(*map(concrete, args))
        self._entries.append(_Entry(function, args, _ANY))
        scalar = self.take(result)
        if isinstance(result, tuple):
            return tuple(self.compute(operator.getitem, scalar, i) for i in range(len(result)))
        return scalar

    def decide(self, function: Callable[[Any], Any], scalar: "Scalar") -> Any:
        """A plain result. The trace then serves only calls that give the same."""
        result = function(scalar._value)
        self._entries.append(_Entry(function, (scalar,), repr(result)))
        self._size += 1
        return result

    def replay(self, scalars: list[Any]) -> list[Any] | None:
        """Every scalar of a call with these arguments, or None if it needs another trace."""
        if self._entries:
            scalars = scalars.copy()
        for function, args, expected in self._entries:
            result = function(*resolved(args, scalars))
            if expected is not _ANY and repr(result) != expected:  # which tells -0.0 from 0.0
                return None
            scalars.append(result)
        return scalars


def resolved(args: Iterable[Any], scalars: list[Any]) -> list[Any]:
    return [scalars[arg._slot] if type(arg) is Scalar else arg for arg in args]


def concrete(x: Any) -> Any:
    """The value in the call that is being traced."""
    return x._value if type(x) is Scalar else x


def pinned(x: Any) -> Any:
    """The plain value of an argument such as `axis`, on which the trace depends."""
    if type(x) in (tuple, list):
        return type(x)(map(pinned, x))
    return x._tape.decide(lambda value: value, x) if type(x) is Scalar else x


def _computed(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Scalar", *others: Any) -> Any:
        if any(isinstance(other, np.ndarray) for other in others):
            return NotImplemented  # the array's own operator will call a ufunc
        if not all(isinstance(other, NUMBERS) for other in others):
            if function in (operator.eq, operator.ne) or not isinstance(others[0], Sequence):
                return NotImplemented
            return function(*(others[0], pinned(self))[:: 1 if reflected else -1])
        return self._tape.compute(function, *((*others, self) if reflected else (self, *others)))

    return method


def _both(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _computed(function), _computed(function, reflected=True)


def _decided(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: self._tape.decide(lambda value: function(value, *args), self)


class Scalar:
    """Stands for a Python or NumPy number while a function is traced."""

    __slots__ = ("_slot", "_tape", "_value")
    __array_priority__ = 2000

    def __init__(self, tape: Tape, slot: int, value: Any) -> None:
        self._tape, self._slot, self._value = tape, slot, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that ``isinstance(power, int)`` means what it does in an eager run."""
        return type(self._value)

    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    __divmod__, __rdivmod__ = _both(divmod)
    __pow__, __rpow__ = _both(operator.pow)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __lshift__, __rlshift__ = _both(operator.lshift)
    __rshift__, __rrshift__ = _both(operator.rshift)
    __eq__, __ne__ = _computed(operator.eq), _computed(operator.ne)
    __lt__, __le__ = _computed(operator.lt), _computed(operator.le)
    __gt__, __ge__ = _computed(operator.gt), _computed(operator.ge)
    __neg__, __pos__ = _computed(operator.neg), _computed(operator.pos)
    __abs__, __invert__ = _computed(abs), _computed(operator.invert)
    __round__, __trunc__ = _computed(round), _computed(math.trunc)
    __floor__, __ceil__ = _computed(math.floor), _computed(math.ceil)
    __bool__, __index__, __hash__ = _decided(bool), _decided(operator.index), _decided(hash)
    __int__, __float__, __complex__ = _decided(int), _decided(float), _decided(complex)
    __format__, __repr__ = _decided(format), _decided(repr)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("real", "imag"):
            return self._tape.compute(operator.attrgetter(name), self)
        of_type = name in ("dtype", "ndim", "shape", "size") or not hasattr(self._value, name)
        return getattr(self._value if of_type else pinned(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(pinned(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and all(map(_is_number, inputs)):
            return self._tape.compute(ufunc, *inputs)
        return self._tape.with_arrays(ufunc, method, inputs, options)


def are_scalars(inputs: Sequence[Any]) -> bool:
    """Whether all are numbers, and some are being traced."""
    return Scalar in map(type, inputs) and all(map(_is_number, inputs))


def call_checked(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    """A ufunc of scalars. It stays on the host unless it may fault, which only a step records."""
    tape = next(x._tape for x in inputs if type(x) is Scalar)
    if tape.decide(bool, tape.compute(_is_clean, ufunc, *inputs)):
        return tape.compute(ufunc, *inputs)
    return tape.with_arrays(ufunc, "__call__", inputs, {})


def _is_clean(ufunc: np.ufunc, *values: Any) -> bool:
    try:
        with np.errstate(all="raise", under="ignore"):
            return bool(np.isfinite(ufunc(*values)).all())
    except FloatingPointError:
        return False


def _is_number(x: Any) -> bool:
    # Compared with a Scalar, a NumPy scalar arrives as a 0-d array.
    return isinstance(x, NUMBERS) or (type(x) is np.ndarray and not x.ndim)
