"""One folder for each thing that is read or stored, with its format and migrations."""
