"""IR to findings."""
