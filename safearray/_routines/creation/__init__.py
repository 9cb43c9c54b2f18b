"""The functions that make an array from something else, which NumPy dispatches by `like=`."""

from safearray._routines.creation import converted, filled, loaded, ranges  # noqa: F401
