"""One reader for each format. Each fills in a `Draft`."""
