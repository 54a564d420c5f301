"""This back end holds rows in memory, and runs the C kernels on them."""
