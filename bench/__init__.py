"""Benchmarks of kmeans_fast beside its peers. Run `python -m bench --help`."""
