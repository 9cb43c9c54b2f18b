"""SafeArray as a Dask chunk. Of these modules, only `registrations` loads Dask."""

from safearray._interop.dask import scheduler  # noqa: F401
