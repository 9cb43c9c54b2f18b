"""NumPy's functions on SafeArrays. Importing a module registers the ones that it implements."""

from safearray._routines import arrangement, composed, creation, elementwise, library, reductions  # noqa: F401
