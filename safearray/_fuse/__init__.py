"""`fuse`: traces a function into a graph, cuts that into programs, and runs them."""
