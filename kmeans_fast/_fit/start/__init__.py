"""These are the ways to start a fit."""
