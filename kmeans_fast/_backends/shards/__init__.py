"""Reads rows that are not in memory as consecutive shards, behind the same seam."""
