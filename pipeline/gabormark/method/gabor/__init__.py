"""The bank, response cubes, jets and their shifts."""
