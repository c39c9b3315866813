"""A regular package, so that it comes before an installed one named `tests`, as sleap-io's is."""
