"""The stages of `score`: find what is pending, cut it into batches, and score them on workers."""
