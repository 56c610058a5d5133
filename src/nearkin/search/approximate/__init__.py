"""The search that meets a stated recall, and gives up the rest for speed."""
