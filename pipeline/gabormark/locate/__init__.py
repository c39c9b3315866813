"""From one frame's pixels to candidates and objects."""
