"""Keeps the clusters of rows in memory within limits on their sizes."""
