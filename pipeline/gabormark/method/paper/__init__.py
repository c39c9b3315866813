"""The papers' model: each landmark by its appearance alone."""
