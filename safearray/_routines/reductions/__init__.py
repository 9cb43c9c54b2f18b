"""Reductions and cumulative functions."""

from safearray._routines.reductions import cumulative, moments, totals  # noqa: F401
