"""Choose an engine for the queries, and run it on threads."""
