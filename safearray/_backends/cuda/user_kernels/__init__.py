"""Checks inside the kernels that CuPy or Numba compiles for a program or a library."""
