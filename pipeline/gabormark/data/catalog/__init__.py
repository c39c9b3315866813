"""The data catalog: names for data and jobs."""
