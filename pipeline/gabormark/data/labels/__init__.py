"""Labels: reading what labelling tools export, checking it, and writing it back."""
