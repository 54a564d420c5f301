"""Reads and writes tables through pyarrow, a batch at a time. Needs the `tables` extra."""
