"""From frames in order to one track for each object: change masks, following, and linking."""
