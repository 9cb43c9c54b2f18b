"""What there is to compute and what counts as a fault, stated once for both backends."""
