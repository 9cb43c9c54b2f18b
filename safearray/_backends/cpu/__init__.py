"""The NumPy backend: raw arrays in, raw arrays and findings out."""
