"""The commands. Each has one record in `options.py`, and one function in a module of its own name."""
