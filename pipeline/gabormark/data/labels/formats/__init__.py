"""One reader a format. Each returns a `Draft`."""
