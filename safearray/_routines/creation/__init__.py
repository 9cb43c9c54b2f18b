"""Functions that make an array. NumPy dispatches most of them by `like=`."""
