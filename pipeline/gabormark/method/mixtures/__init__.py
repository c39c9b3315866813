"""Complex Gaussian mixtures and the other models that rank jets."""
