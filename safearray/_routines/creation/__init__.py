"""The functions that make an array. NumPy dispatches most of them by `like=`."""

from safearray._routines.creation import alike, converted, filled, loaded, ranges  # noqa: F401
