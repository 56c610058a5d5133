"""The keys and the fields that an index keeps with its rows."""
