"""Implements the kmeans-fast command."""
