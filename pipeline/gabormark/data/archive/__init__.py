"""Listing sources and decoding frames."""
