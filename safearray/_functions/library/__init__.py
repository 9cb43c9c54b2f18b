"""Functions that call the vendor libraries, whose results are then checked."""
