"""What gabormark keeps: the catalog, model files, cubes and results."""
