"""What a table's columns mean, and how they become coordinates. Nothing here knows of targets."""
