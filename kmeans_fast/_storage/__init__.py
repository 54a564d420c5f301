"""Reads saved models and checkpoints, and writes them atomically."""
