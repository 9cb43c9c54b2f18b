"""The mathematical functions that are not ufuncs."""
