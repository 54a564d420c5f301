"""Ways to start a fit."""
