"""Rows that are not in memory, read as consecutive shards behind the same seam."""
