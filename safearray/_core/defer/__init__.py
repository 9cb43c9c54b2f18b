"""Deferral: operations that are recorded now, and run later as few kernels."""
