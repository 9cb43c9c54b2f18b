"""Functions that make indices, and read or write through them."""
