"""Training the `paper` preset (Algorithm 1)."""
