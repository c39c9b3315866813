"""Gabor responses in Zarr."""
