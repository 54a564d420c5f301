"""Files: saved models and checkpoints, written atomically."""
