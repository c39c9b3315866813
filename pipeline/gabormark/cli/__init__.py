"""The `gabormark` command."""
