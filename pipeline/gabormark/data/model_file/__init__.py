"""The model file, its schema and its migrations."""
