"""The stand-in for an array, which turns NumPy calls on it into nodes of the graph."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from safearray._core.bind import require_broadcast
from safearray._core.casts import as_dtype, cast_scalar, warn_of_lost_parts
from safearray._core.creation import SEQUENCES, adopt
from safearray._fuse.graph import Mapped, Value
from safearray._fuse.scalars import NUMBERS, Scalar, concrete, pinned
from safearray._fuse.trace import ACTIVE, Trace, refusal
from safearray._interop.cupy_hooks import CupyHooks
from safearray._ir.dtypes import DType, Shape
from safearray._ir.lowering import lower_cast, lower_overwrite
from safearray._ir.powers import operator_shortcut
from safearray._ir.recipes import is_reorderable
from safearray._ir.table import OPS, Op

OUTSIDE = "do that outside the fused function, and pass the result in"
_COPY = "work on a copy of the part, as in x.real.copy()"
# `operations.py` fills these: NumPy's functions, and the methods of its ufuncs by name.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: function(self, *args, **kwargs)


class Tracer(NDArrayOperatorsMixin, CupyHooks):
    """An array of the function. An update in place gives it a new value."""

    __array_priority__ = 2000
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Value, number: int | None = None, scalar: bool | None = None) -> None:
        self._trace, self._value = active_trace(), value
        self._number = number  # of the array that the call supplies, if this is one or its view
        self._views: tuple[Callable[[Any], Any], ...] = ()
        self._scalar = not value.shape if scalar is None else scalar
        self._scattered = False
        # For `real` and `imag`, which NumPy gives as views: the array, and its value at the time.
        self._part_of: tuple[Tracer, Value] | None = None

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    @property
    def shape(self) -> Shape:
        self._trace.reads_shapes = True
        return self._value.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    T = property(lambda x: _view(x, operator.attrgetter("T")))
    real, imag = property(np.real), property(np.imag)
    all, any, sum, prod = map(_method, (np.all, np.any, np.sum, np.prod))
    min, max, argmin, argmax = map(_method, (np.min, np.max, np.argmin, np.argmax))
    mean, var, std, round = map(_method, (np.mean, np.var, np.std, np.round))
    conj = conjugate = _method(np.conjugate)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return FUNCTIONS[np.clip](self, min, max, out)

    def astype(self, dtype: Any, *, copy: bool = True) -> "Tracer":
        if not copy and as_dtype(dtype) == self.dtype:
            return self
        return Tracer(cast(value_of(self), as_dtype(dtype)), scalar=self._scalar)

    def copy(self) -> "Tracer":
        return self.astype(self.dtype)

    def __pow__(self, exponent: Any) -> Any:
        if shortcut := _power_shortcut(self, exponent):
            return UFUNC_METHODS["__call__"](shortcut, [self])
        return super().__pow__(exponent)

    def __ipow__(self, exponent: Any) -> Any:
        if shortcut := _power_shortcut(self, exponent):
            return UFUNC_METHODS["__call__"](
                shortcut, [self], out=None if self._scalar else (self,)
            )
        return self**exponent if self._scalar else super().__ipow__(exponent)

    def __getitem__(self, key: Any) -> "Tracer":
        items = key if type(key) is tuple else (key,)
        if any(item is not None and item is not ... and type(item) is not slice for item in items):
            raise refusal("only slices, None and ... can be indices", OUTSIDE)
        items = tuple(_plain_slice(item) if type(item) is slice else item for item in items)
        self._trace.reads_shapes |= not _takes_all(items)
        return _view(self, operator.itemgetter(items if ... in items else (*items, ...)))

    def __setitem__(self, key: Any, value: Any) -> None:
        items = key if type(key) is tuple else (key,)
        if any(item is None for item in items) or not _takes_all(items):
            raise refusal("it assigns to part of an array", "use x[...] = np.where(mask, new, x)")
        if value is not self:
            write(self, cast(operand_of(value), self.dtype))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.get("out", ())
        if len(out) == 1 and out[0] is inputs[0] is self and self._scalar:
            del options["out"]  # `+=` rebinds a scalar
        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in FUNCTIONS:
            raise refusal(f"{function.__name__} is not elementwise or a reduction", OUTSIDE)
        implementation = FUNCTIONS[function]
        try:
            inspect.signature(implementation).bind(*args, **kwargs)
        except TypeError as error:
            raise refusal(f"{function.__name__} {error}", OUTSIDE) from None
        return implementation(*args, **kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return __import__("safearray")

    def _run_cupy_kernel(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal("this CuPy kernel has no counterpart among NumPy's ufuncs", OUTSIDE)

    def __bool__(self) -> NoReturn:
        problem = "it branches on an array's value, which a trace does not know"
        raise refusal(problem, "use np.where(condition, a, b), and & and | for `and` and `or`")

    def _read(self, *args: Any, **kwargs: Any) -> NoReturn:
        problem = "it needs an array's values, which a trace does not know"
        raise refusal(problem, "use NumPy's elementwise functions, or return the array")

    __array__ = __float__ = __int__ = __complex__ = __index__ = __iter__ = item = tolist = _read

    def __getattr__(self, name: str) -> NoReturn:
        raise refusal(f"the attribute {name} is not supported", OUTSIDE, AttributeError)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array>"


def active_trace() -> Trace:
    if (trace := ACTIVE.get()) is None:
        raise refusal("this array was kept from inside a fused function", "return it instead")
    return trace


def value_of(x: Any) -> Value:
    """The present value of a tracer, or of an array that the function reaches some other way."""
    trace = active_trace()
    if type(x) is not Tracer:
        array = pinned(x) if isinstance(x, SEQUENCES) else x
        if isinstance(x, NUMBERS):
            return cast(x, np.result_type(concrete(x)))
        described = adopt(array)._data
        trace.captured.append(array)
        trace.reads_shapes = True  # its own shape does not follow the arguments'
        number = trace.array_count + len(trace.captured) - 1
        trace.last_read[number] = trace.steps + 1
        return trace.add_array(described.dtype, described.shape, number)
    if x._trace is not trace:
        raise refusal("this array belongs to another trace", "pass it as an argument")
    if x._scattered:
        raise refusal("it reads an array after ufunc.at has updated it", "make ufunc.at come last")
    if x._part_of and value_of(x._part_of[0]) is not x._part_of[1]:
        raise refusal("it reads the real or imaginary part of an array that it has updated", _COPY)
    if x._number is not None:
        if x._views and x._number in trace.first_write:
            raise refusal("it reads a view of an array that it has updated", OUTSIDE)
        trace.last_read[x._number] = trace.steps + 1
    return x._value


def operand_of(x: Any) -> Any:
    return x if isinstance(x, NUMBERS) else value_of(x)


def cast(x: Any, dtype: DType) -> Value:
    """A new value, even of the same dtype, since a result must not be an argument's memory."""
    if type(x) is Value:
        program = lower_cast(x.dtype, dtype)
        warn_of_lost_parts(program)
        return active_trace().apply(program, [x], active_trace().next_place())[0]

    def convert(raws: list[Any]) -> Any:
        scalar, history = cast_scalar(raws[0], dtype)
        return lower_cast(dtype, dtype), [scalar], history

    return active_trace().map(convert, [x])[0]


def write(target: Any, value: Value) -> None:
    trace = active_trace()
    if type(target) is not Tracer or target._views:
        raise refusal("it writes to an array that is not an argument", "pass that array itself")
    if target._part_of:
        raise refusal("it writes to the real or imaginary part of an array", _COPY)
    old = target._value if target._number is not None else value_of(target)
    if target._scattered:
        value_of(target)
    require_broadcast(value.shape, old.shape)
    if not _is_computed_from(value, old):  # it takes the shape and keeps the history
        (value,) = trace.apply(lower_overwrite(old.dtype, old.dtype), [value, old], None)
    if target._number is not None:
        trace.first_write.setdefault(target._number, trace.steps)
    target._value = value


def _is_computed_from(value: Value, old: Value) -> bool:
    node = value.node
    return isinstance(node, Mapped) and not node.selects and old in node.args


def _view(x: Tracer, view: Callable[[Any], Any]) -> Tracer:
    if x._number is None or x._number in x._trace.first_write:
        raise refusal("only an argument that has not been updated can be viewed", OUTSIDE)
    shape, views = view(np.broadcast_to(0, x._value.shape)).shape, (*x._views, view)
    viewed = Tracer(x._trace.add_array(x.dtype, shape, x._number, views), x._number, False)
    viewed._views = views
    return viewed


def _plain_slice(cut: slice) -> slice:
    return slice(
        *(None if i is None else operator.index(i) for i in (cut.start, cut.stop, cut.step))
    )


def _takes_all(items: Sequence[Any]) -> bool:
    return all(
        item is None or item is ... or (type(item) is slice and item == slice(None))
        for item in items
    )


def _power_shortcut(base: Tracer, exponent: Any) -> Op | None:
    find = functools.partial(operator_shortcut, base.dtype)
    shortcut: Op | None
    shortcut = exponent._tape.decide(find, exponent) if type(exponent) is Scalar else find(exponent)
    return shortcut


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    if ufunc in OPS and method in UFUNC_METHODS and (method != "reduce" or is_reorderable(ufunc)):
        return UFUNC_METHODS[method](OPS[ufunc], inputs, **options)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    raise refusal(f"{name} is not among the ufuncs and methods that it supports", OUTSIDE)
