"""Watches NumPy itself, on the CPU. `../csrc/` has the part that runs at every call."""
