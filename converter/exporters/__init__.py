"""IR to files and text."""
