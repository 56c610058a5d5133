"""The jobs of neighbours that need no target. Each stands on the encoder and the search."""
