"""SafeArray as a Dask chunk. Only `protocols` can be imported without Dask."""
