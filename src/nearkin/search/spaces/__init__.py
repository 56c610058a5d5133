"""Metrics, and the dense, sparse and pairwise rows that are measured by them."""
