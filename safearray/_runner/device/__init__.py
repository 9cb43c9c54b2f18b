"""Watches CuPy itself: its arrays stay its own, and their operations come to our kernels."""
