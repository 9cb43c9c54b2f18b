"""Reductions and cumulative functions."""

from safearray._functions.reductions import cumulative, moments, totals  # noqa: F401
