"""What went wrong and where: faults, histories and registers. Knows nothing of arrays."""
