"""Reads and writes tables through pyarrow, a batch at a time. This needs the `tables` extra."""
