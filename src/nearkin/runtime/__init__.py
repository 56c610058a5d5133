"""What the process runs on: threads, locks, memory and tensors. Nothing here knows of rows."""
