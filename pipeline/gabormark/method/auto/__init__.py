"""The `auto` preset at work: screen a frame, refine the best places into shapes, and verify them."""
