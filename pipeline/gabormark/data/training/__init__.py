"""What training reads and leaves beside a model: settings, the shelf, and the trials of `tune`."""
