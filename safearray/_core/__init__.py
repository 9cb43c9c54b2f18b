"""Unwraps operands, picks the backend and commits its findings to registers."""
