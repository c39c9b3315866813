"""What labels alone tell: alignment, the mean shape, its symmetry, and odd labels."""
