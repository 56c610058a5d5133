"""Rows in, neighbours out. Nothing here knows of labels."""
