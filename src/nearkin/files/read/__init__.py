"""Read a table from a file of any supported format."""
