"""`fuse`, which defers the operations of a function, and the log of the kernels they become."""
