"""The names that make `safearray` an array API namespace, and a stand-in for `numpy`."""
