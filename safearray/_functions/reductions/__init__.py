"""Reductions and cumulative functions."""

from safearray._functions.reductions import moments, totals  # noqa: F401
