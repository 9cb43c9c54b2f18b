"""Functions that reshape, join or copy arrays."""
