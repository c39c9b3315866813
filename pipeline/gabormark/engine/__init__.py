"""Running work on Dask: the cluster, crash isolation, progress, and the archive runner."""
