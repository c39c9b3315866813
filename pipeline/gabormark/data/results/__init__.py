"""Results in Parquet, written exactly once."""
