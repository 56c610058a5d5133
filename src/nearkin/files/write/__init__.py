"""Write tables and predictions to files."""
