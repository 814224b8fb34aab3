"""Stage: cut out the scope's field of view, and a polyp within it."""
