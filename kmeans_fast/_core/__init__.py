"""Rows in memory, and how they are split among centres. Only this layer knows the fast paths."""
