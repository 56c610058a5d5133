"""What the tests share: the oracle, hard tables, and helpers."""
