"""Other libraries: the hooks of CuPy, Dask, and the containers that hold arrays."""
