"""Computes exact and estimated silhouettes."""
