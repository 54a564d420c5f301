"""Computes on an NVIDIA GPU, behind the same seam as rows in memory."""
