"""SafeArray as a Dask chunk. Of these modules, only `registrations` loads Dask."""
