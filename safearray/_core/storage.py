"""What an array is made of: a storage, which views share, and its own view of that."""

from typing import Any

from safearray._backends.protocol import Backend
from safearray._ir.dtypes import Raw, View
from safearray._native import acyclic, inline, new_instance, pooled, unchecked
from safearray._status.history import CLEAN, History, Register


@acyclic
class Storage(Register):
    """One buffer, and the register of the history behind it."""

    backend: Backend
    memory: View  # as it was made or wrapped
    # Whether code other than the core's may hold the memory, and so read, write or protect it.
    exported: bool


@acyclic
@pooled
class Tracked:
    """`SafeArray` without its methods, which lets the core sit below that class."""

    __slots__ = ("__weakref__", "_scalar", "_storage", "_view")
    __weakref__: Any
    _storage: Storage
    _view: View
    _scalar: bool  # NumPy would have returned a scalar

    @property
    def _backend(self) -> Backend:
        return self._storage.backend

    @property
    def _data(self) -> Raw:
        """The NumPy or CuPy array, for code that hands it to a library or to the user."""
        self._storage.exported = True
        return self._storage.backend.expose(addressable(self))


_result_class: type = Tracked


def give_results_as(cls: type) -> None:
    """The core makes arrays, and the class that users see is built on the core."""
    global _result_class
    _result_class = cls


def result_class() -> type:
    return _result_class


@inline
def tracked(obj: Any) -> Tracked | None:
    """`obj` if it is one of our arrays."""
    if type(obj) is _result_class or isinstance(obj, Tracked):
        return unchecked(Tracked, obj)
    return None


def array_on(storage: Storage, view: View, scalar: bool) -> Tracked:
    x = unchecked(Tracked, new_instance(_result_class))
    x._storage, x._view, x._scalar = storage, view, scalar
    return x


def new_array(view: View, backend: Backend, history: History, scalar: bool) -> Tracked:
    """An array with a storage of its own, over memory that nothing else holds."""
    storage: Storage = Storage.__new__(Storage)
    storage.backend, storage.memory, storage.history, storage.exported = (
        backend,
        view,
        history,
        False,
    )
    return array_on(storage, view, scalar)


def wrap(data: Raw, backend: Backend, history: History = CLEAN, scalar: bool = False) -> Any:
    """An array with a storage of its own, over one of NumPy's or CuPy's."""
    x = new_array(backend.adopt(data), backend, history, scalar)
    x._storage.exported = True
    return x


def view_of(base: Tracked, data: Raw) -> Any:
    """An array that shares the storage of `base`."""
    return array_on(base._storage, base._storage.backend.adopt(data), False)


def addressable(x: Tracked) -> View:
    """The view of `x`, fit to be written to and viewed."""
    view = x._storage.backend.addressable(x._view)
    if view is not x._view:  # it was a mere value, so no other array shares the storage
        x._view = x._storage.memory = view
    return view
