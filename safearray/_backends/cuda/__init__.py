"""The CUDA backend: raw arrays in, raw arrays and pending findings out."""
