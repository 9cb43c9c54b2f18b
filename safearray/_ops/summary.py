"""The name under which the earliest pickles hold a `Summary`."""

from safearray._ir.summary import Summary

__all__ = ["Summary"]
