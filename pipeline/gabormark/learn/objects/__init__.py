"""Training the `auto` preset."""
