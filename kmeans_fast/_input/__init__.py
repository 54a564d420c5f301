"""Checks what users pass, and turns it into arrays that the kernels read."""
