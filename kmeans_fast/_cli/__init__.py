"""The kmeans-fast command."""
