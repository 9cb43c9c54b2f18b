"""Checks a program that knows nothing of us: the command, and the same for pytest and IPython."""
