"""The array class."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from types import GenericAlias, ModuleType
from typing import Any

import numpy as np

from safearray._array.attributes import Attributes
from safearray._array.conversions import Conversions
from safearray._array.methods import Methods
from safearray._array.operators import Operators
from safearray._array.protocols import DIRECT_ROUTES, ROUTED_TYPES, apply_ufunc
from safearray._core import casts, creation, dlpack, export, indexing
from safearray._core.devices import backend_named
from safearray._core.operands import is_foreign, is_foreign_type
from safearray._core.tracked import Tracked
from safearray._interop.cupy_hooks import CupyHooks
from safearray._interop.cupy_kernels import call_kernel
from safearray._interop.dask.contact import decline
from safearray._interop.dask.protocols import DaskProtocols
from safearray._pickle import reduce_array
from safearray._routines.creation.like import TAKE_LIKE
from safearray._routines.registry import FUNCTIONS, run
from safearray._status.errors import Errors
from safearray._status.reactions import noticed

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class SafeArray(Attributes, Conversions, CupyHooks, DaskProtocols, Methods, Operators):
    """A NumPy or CuPy array that remembers the faults in the computation behind it.

    Parameters
    ----------
    data : array_like
        A NumPy or CuPy array is wrapped, neither copied nor scanned. A SafeArray shares its
        data and its register. See `asarray` for more choices.
    """

    __slots__ = ()
    __array_priority__ = 1000  # above CuPy's, so that its operators give ours a turn

    def __init__(self, data: Any) -> None:
        x = creation.asarray(data)
        self._data, self._backend, self._register = x._data, x._backend, x._register
        self._scalar = False

    @property
    def errors(self) -> Errors:
        """The faults behind this array. On a GPU, reading them waits for the work so far."""
        errors: Errors = noticed(self._register.history.read())
        return errors

    def clear_errors(self) -> None:
        """Empty the register, which views share. Earlier results keep their own history."""
        self._register.clear()

    def unwrap(self) -> Any:
        """The backing NumPy or CuPy array, with no copy, wait or warning."""
        return self._data

    @property
    def device(self) -> str:
        """``"cpu"`` or ``"cuda:N"``."""
        return self._backend.name

    def to_device(self, device: Any, /, *, stream: Any = None) -> SafeArray:
        """This array if it is on `device`, and otherwise a copy there with the same history."""
        if stream is not None:
            raise ValueError("stream must be None; the copy runs on CuPy's current stream")
        moved: SafeArray = creation.move(self, backend_named(device))
        return moved

    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[SafeArray]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __copy__(self) -> Any:
        return casts.copy_of(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return casts.copy_of(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_array(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        route = None if options else DIRECT_ROUTES.get((ufunc, method, len(inputs)))
        if route and inputs[0] is self:
            return route(*inputs)
        if ufunc.signature and ufunc in FUNCTIONS:  # matmul and its kin, which have no methods
            foreign = any(map(is_foreign, (*inputs, *options.get("out", ()))))
            return decline(ufunc, inputs, options) if foreign else run(ufunc, *inputs, **options)
        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(map(is_foreign_type, types)):
            return decline(function, args, kwargs)
        if function in TAKE_LIKE:
            return run(function, *args, **kwargs, like=self)
        return run(function, *args, **kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_API_VERSIONS):
            raise ValueError(f"api_version must be one of {_API_VERSIONS}, got {api_version!r}")
        return sys.modules["safearray"]

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return dlpack.capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> Any:
        return self._data.__dlpack_device__()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        with self._backend.current():  # it names the current stream
            interface: dict[str, Any] = self._data.__cuda_array_interface__
        return interface

    def _run_cupy_kernel(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return call_kernel(kernel, *args, **kwargs)

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)

    def __str__(self) -> str:
        return str(self._backend.to_host(self._data))

    def __repr__(self) -> str:
        return export.describe(self)


Tracked._concrete = SafeArray
ROUTED_TYPES.add(SafeArray)
