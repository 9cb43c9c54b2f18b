"""Functions that are composed from checked operations."""
