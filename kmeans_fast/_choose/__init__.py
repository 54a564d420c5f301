"""Choosing k: silhouettes, the elbow, and a sweep that weighs them."""
