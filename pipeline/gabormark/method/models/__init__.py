"""What every model is and finds, and how it is measured and tuned."""
