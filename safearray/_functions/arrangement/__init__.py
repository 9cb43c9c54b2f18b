"""Functions that describe, view, move or overwrite values without computing new ones."""

from safearray._functions.arrangement import basic  # noqa: F401
