"""Enters Dask among the schedulers that the layers below consult."""

from safearray._interop.dask import contact, stack
from safearray._status.schedulers import SCHEDULERS


class Dask:
    running_chunk = staticmethod(stack.running_chunk)
    is_rehearsing = staticmethod(stack.dask_is_inferring)
    expect_arrays = staticmethod(contact.register)


SCHEDULERS.append(("dask", Dask()))
