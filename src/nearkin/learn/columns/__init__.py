"""What a table's columns mean, and how they become coordinates: once, for files and frames."""
