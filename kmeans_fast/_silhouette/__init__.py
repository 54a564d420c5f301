"""Exact and estimated silhouettes."""
