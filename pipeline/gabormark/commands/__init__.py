"""Whole jobs: plan, fan out on Dask, collect."""
