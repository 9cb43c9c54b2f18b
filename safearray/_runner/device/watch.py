"""Puts our handlers where CuPy's calls arrive: on its classes, and behind its Python functions."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from safearray._array import SafeArray  # noqa: F401  (the class of the library's results)
from safearray._core import devices
from safearray._core.defer.terms import DEFERRING, QUIET, Vocabulary
from safearray._ir.operators import OPERATORS
from safearray._ir.table import OPS
from safearray._runner import hooks
from safearray._runner.device import cupy_api, indexing, kernels, operators, ufuncs
from safearray._runner.device.arrays import CUPY
from safearray._runner.device.cupy_api import Method
from safearray._runner.device.functions import Constructor, Evaluation, Judged
from safearray._runner.device.graphs import Graphs
from safearray._runner.device.links import Link
from safearray._runner.device.methods import Elementwise, Norm, Product, Reduction, as_method
from safearray._runner.device.moves import FromNumber, Join, Roll
from safearray._runner.device.relaunches import Relauncher
from safearray._runner.device.repeats import forget_tapes
from safearray._runner.device.transforms import Transformer, heard
from safearray._runner.device.ufuncs import Route
from safearray._runner.kernel_checks import rewrite_kernels
from safearray._runner.patches import Patches, copy_of
from safearray._status.policy import set_default

# Each one's parameters, the dtype kinds in which we match CuPy, and whether it can fault.
_SUMMING, _SPREAD = "axis dtype out keepdims", "axis dtype out ddof keepdims"
_REDUCTIONS = {
    "sum": (_SUMMING, "biufc", True),
    "prod": (_SUMMING, "biuf", True),
    "mean": (_SUMMING, "biufc", True),
    "var": (_SPREAD, "f", True),
    "std": (_SPREAD, "f", True),
    **dict.fromkeys(["max", "min"], ("axis out keepdims", "biuf", False)),
    **dict.fromkeys(["all", "any"], ("axis out keepdims", "b", False)),
}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_UNARY = {"neg": "negative", "abs": "absolute", "invert": "invert"}
_COMPUTING_METHODS = {"__call__"} | {
    f"__{side}{f.__name__.strip('_')}__" for f in OPERATORS.values() for side in ("", "r")
}
_QUIET_METHODS = "astype conj copy cumsum dot item ravel reshape round transpose"


class CupyWatch:
    def __init__(
        self,
        patches: Patches,
        cupy: ModuleType,
        note_unseen: Callable[[str], None],
        kernel_checks: str,
    ) -> None:
        self._patches, self._cupy = patches, cupy
        self._call_ufunc = cupy.ufunc.__call__
        self._routes: dict[int, tuple[object, Route]] = {}  # by the ufunc's id
        self._namesakes: dict[Method, Route] = {}  # by NumPy's ufunc
        self._redirected: set[FunctionType] = set()
        self._seen: set[type] = set()
        self._temporary: dict[str, object] = {"__slots__": (), "__array_ufunc__": None}
        methods = dict.fromkeys(_QUIET_METHODS.split(), QUIET)
        methods |= dict.fromkeys([*_REDUCTIONS, "clip"], DEFERRING)
        self._vocabulary = Vocabulary(cupy.ndarray, cupy.ufunc, methods, {"outer": QUIET})
        note_call = hooks.note_gpu_call if sys.version_info < (3, 12) else None
        waits_allowed = cupy_api.waits_allowed(cupy)
        CUPY.begin(cupy.ndarray, self._vocabulary, note_unseen, note_call, waits_allowed)
        set_default(only_records=True)  # CuPy neither warns nor obeys `np.errstate`
        patches.on_undo(set_default, only_records=False)
        patches.on_undo(_end_stand_ins)
        self._use_structs()
        self._learn_names()
        self._rewrites = kernel_checks != "off" and self._rewrite_kernels(kernel_checks)
        self._watch_kernels()
        self._watch_operators()
        self._watch_indexing()
        self._watch_reductions_and_products()
        self._watch_moves()
        CUPY.give_temporaries(Link, self._temporary)
        Graphs(patches, cupy)
        patches.after_each_import(("cupy", "cupyx"), self._watch_module)

    def _use_structs(self) -> None:
        structs = cupy_api.structs_of(self._cupy)
        CUPY.use_structs(structs, self._cupy.cuda)
        self._patches.on_undo(forget_tapes)
        if structs.new is not None:
            self._patches.set_method(self._cupy.ndarray, "__new__", staticmethod(structs.new))

    def _learn_names(self) -> None:
        """Declare which calls may come between a deferred operation and its result's user."""
        cupy, declare = self._cupy, self._vocabulary.declare
        for module in cupy, cupy.linalg, cupy.fft:
            for value in vars(module).values():
                if type(value) is cupy.ufunc or cupy_api.is_quiet(value):
                    declare(value, QUIET)
        for namesake in OPS:
            declare(namesake, QUIET)
            ufunc = getattr(cupy, namesake.__name__, None)
            if isinstance(ufunc, cupy.ufunc):
                self._namesakes[namesake] = self._add_route(ufunc, True)
                declare(ufunc, DEFERRING if ufunc.nout == 1 else QUIET)

    def _add_route(self, ufunc: Any, is_numpys: bool) -> Route:
        real = Relauncher(self._call_ufunc.__get__(ufunc), ufunc, True)
        route = Route(real, cupy_api.name_of(ufunc), ufunc.nin, is_numpys)
        return self._routes.setdefault(id(ufunc), (ufunc, route))[1]

    def _route(self, name: str) -> Route:
        return self._add_route(getattr(self._cupy, name), True)

    def _rewrite_kernels(self, mode: str) -> bool:
        patches, backend = self._patches, kernels.launching_backend_of_kernel
        try:
            with patches.all_or_none():
                rewrite_kernels(patches, self._cupy, mode, CUPY.note_unseen, backend)
        except AttributeError:
            CUPY.note_unseen("the inside of kernels, since safearray does not know CuPy's compiler")
            return False
        return True

    def _watch_kernels(self) -> None:
        cupy, patches = self._cupy, self._patches
        patches.set_method(
            cupy.ufunc, "__call__", ufuncs.dispatching(self._routes, self._add_route)
        )
        patches.on_undo(kernels.forget_kernels)
        for cls in cupy.ElementwiseKernel, cupy.ReductionKernel:
            patches.set_method(cls, "__call__", kernels.judging(cls.__call__))
        raw = cupy.RawKernel
        if self._rewrites:
            patches.set_method(raw, "__call__", kernels.judging_unless_rewritten(raw.__call__))
        else:
            patches.set_method(raw, "__call__", kernels.listing(raw.__call__, "cupy.RawKernel"))
        fused = type(cupy.fuse(lambda x: x))
        patches.set_method(fused, "__call__", kernels.fusing(fused.__call__))

    def _set_method(
        self, name: str, make: Callable[[Method], Method], on_temporaries: bool = True
    ) -> None:
        """Replace a method of CuPy's arrays by ``make(original)``."""
        real = getattr(self._cupy.ndarray, name)
        method = make(real)
        functools.update_wrapper(method, real, ("__name__", "__doc__"), ())
        method.__module__, method.__qualname__ = "cupy", f"ndarray.{name}"  # for a pickle
        self._patches.set_method(self._cupy.ndarray, name, method)
        if on_temporaries:
            self._temporary[name] = method

    def _watch_operators(self) -> None:
        partial = functools.partial
        for ufunc, of_values in OPERATORS.items():
            name = of_values.__name__.strip("_")
            if ufunc in (np.matmul, np.divmod):
                continue
            route = self._route(ufunc.__name__)
            self._set_method(f"__{name}__", self._forward(route, of_values))
            if name not in _COMPARISONS:
                self._set_method(
                    f"__r{name}__", partial(operators.reflected, route, of_values=of_values)
                )
                self._set_method(f"__i{name}__", partial(operators.in_place, route), False)
        for name, ufunc_name in _UNARY.items():
            self._temporary[f"__{name}__"] = operators.unary(self._route(ufunc_name))
        self._set_method("__array_ufunc__", partial(operators.from_numpy, self._namesakes), False)
        self._temporary["__pos__"] = operators.after_settling(operator.pos)

    def _forward(self, route: Route, of_values: Method) -> Callable[[Method], Method]:
        if of_values is not operator.pow:
            return functools.partial(operators.binary, route, of_values=of_values)
        shortcuts = {
            key: self._route(name) for key, name in cupy_api.power_shortcuts(self._cupy).items()
        }
        return functools.partial(operators.power, route, shortcuts=shortcuts)

    def _watch_indexing(self) -> None:
        self._set_method("__getitem__", indexing.reading, False)
        self._set_method("__setitem__", indexing.assigning, False)
        self._set_method("take", indexing.taking, False)
        self._set_method("nonzero", indexing.listing_nonzero, False)
        self._set_method("put", indexing.putting, False)
        self._set_method(cupy_api.SCATTER_METHOD, indexing.scattering, False)
        self._redirect(self._cupy.put, indexing.putting)

    def _watch_reductions_and_products(self) -> None:
        cupy, partial = self._cupy, functools.partial
        for name, (parameters, kinds, can_fault) in _REDUCTIONS.items():
            make = partial(
                Reduction, name, parameters=parameters.split(), kinds=kinds, judges=can_fault
            )
            self._set_method(name, partial(as_method, make))
            self._redirect(getattr(cupy, name), make, DEFERRING)
        for name in "where", "clip":
            self._redirect(getattr(cupy, name), partial(_elementwise, name), DEFERRING)
        self._set_method("clip", partial(as_method, partial(_elementwise, "clip")))
        for name in "dot", "vdot", "tensordot":
            self._redirect(getattr(cupy, name), partial(Product, name))
        self._redirect(cupy.linalg.norm, Norm)
        self._set_method("dot", partial(as_method, partial(Product, "dot")), False)
        self._set_method("__matmul__", partial(as_method, partial(Product, "matmul")), False)
        self._watch_matmul(cupy.matmul, type(cupy.matmul))

    def _watch_moves(self) -> None:
        cupy = self._cupy
        self._redirect(cupy.concatenate, functools.partial(Join, False))
        self._redirect(cupy.stack, functools.partial(Join, True))
        self._redirect(cupy.roll, Roll)
        for function in cupy.array, cupy.asarray:
            self._redirect(function, FromNumber)

    def _watch_matmul(self, matmul: object, cls: Any) -> None:
        if cls is FunctionType:
            self._redirect(matmul, functools.partial(Product, "matmul"))
            return
        product = Product("matmul", cls.__call__.__get__(matmul))

        def call(real: Method, gufunc: object, /, *args: object, **kwargs: object) -> object:
            return product(*args, **kwargs) if gufunc is matmul else real(gufunc, *args, **kwargs)

        self._patches.wrap_method(cls, "__call__", call)

    def _redirect(
        self, function: object, make: Callable[[FunctionType], Method], role: object = None
    ) -> None:
        if isinstance(function, FunctionType) and function not in self._redirected:
            self._redirected.add(function)
            self._patches.redirect(function, make(copy_of(function)))
            if role is not None:
                self._vocabulary.declare(function, role)

    def _watch_module(self, module: ModuleType) -> None:
        if module.__name__ == cupy_api.JIT_MODULE and not self._rewrites:
            cls = getattr(module, cupy_api.JIT_KERNEL)
            self._patches.set_method(cls, "__call__", kernels.listing(cls.__call__, "cupyx.jit"))
        if module.__name__ == cupy_api.CUFFT_MODULE:
            for cls in module.Plan1d, module.PlanNd:
                self._patches.set_method(cls, "fft", functools.wraps(cls.fft)(heard(cls.fft)))
        if "._" not in module.__name__:
            classes = _new_classes(module, self._seen)
            for function in _public_functions(module, classes):
                if (function.__module__ or "").startswith(cupy_api.COMPUTING):
                    self._redirect(function, self._judged)
            for cls in classes:
                if cls.__module__.startswith(cupy_api.FITTING) and "__init__" in vars(cls):
                    self._watch_constructor(cls, vars(cls)["__init__"])

    def _watch_constructor(self, cls: type, real: FunctionType) -> None:
        """A redirect would not do, since from Python 3.13 a call of a class may skip it."""
        make = functools.partial(Constructor, name=None, parameters=[], defaults=_defaults_of(real))
        self._patches.set(cls, "__init__", functools.wraps(real)(as_method(make, real)))

    def _judged(self, real: FunctionType) -> Judged:
        defaults = _defaults_of(real)
        name, parameters = real.__name__, cupy_api.parameters_of(real)
        call: Method = real
        if name in cupy_api.TRANSFORMS and real.__module__ in cupy_api.TRANSFORMING:
            call = Transformer(real, parameters, self._cupy)
        judged = (
            Evaluation if parameters[:1] == ["self"] and "extrapolate" in parameters else Judged
        )
        return judged(call, None if name == "__call__" else name.strip("_"), parameters, defaults)


def _end_stand_ins() -> None:
    for backend in devices.gpus.opened():
        backend.use_stand_ins(False)


def _elementwise(name: str, real: Method) -> Elementwise:
    return Elementwise(Route(real, name, 3, True))


def _defaults_of(function: FunctionType) -> list[object]:
    return [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _new_classes(module: ModuleType, seen: set[type]) -> list[type]:
    """A module's public classes and their bases, if not yet in `seen`, to which they are added."""
    public = [x for name, x in list(vars(module).items()) if name[:1] != "_"]
    classes = {cls for x in public if issubclass(type(x), type) for cls in x.__mro__} - seen
    seen.update(classes)
    return list(classes)


def _public_functions(module: ModuleType, classes: list[type]) -> Iterator[FunctionType]:
    """A module's public functions, and the public methods and operators of some classes."""
    for name, value in list(vars(module).items()):
        if type(value) is FunctionType and name[:1] != "_" and name not in cupy_api.THIN:
            yield value
    for name, method in [item for cls in classes for item in vars(cls).items()]:
        if type(method) is FunctionType and (name[:1] != "_" or name in _COMPUTING_METHODS):
            yield method
