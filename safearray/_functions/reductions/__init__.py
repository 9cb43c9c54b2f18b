"""Reductions and cumulative functions."""
