"""Neighbours in, answers out."""
