"""What a checked program gets in the place of CuPy's modules, functions and arrays."""
