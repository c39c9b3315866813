"""The method: arrays in, arrays out, with no files and no Dask."""
