"""The experiments of both papers, on the real data sets."""
