"""Back ends keep rows in memory, on a GPU, on disk or on Dask, all behind one seam."""
