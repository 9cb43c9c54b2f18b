"""The NumPy backend, whose faults are known as soon as a call returns."""
