"""Compiles safearray's core. `python -m build_support` does so in a clone, in place."""
