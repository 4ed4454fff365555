"""Bytes to records and back. Nothing here knows what a graph is."""
