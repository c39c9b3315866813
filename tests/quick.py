"""The least training that still gives an `auto` model, for tests of what surrounds it."""

LEAST = {"folds": 2, "objects": {"stages": 4, "points": 8, "orientations": 4, "effort": 0.05}}
