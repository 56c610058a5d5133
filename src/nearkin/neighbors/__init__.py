"""Neighbours in, answers out: the one model that every estimator holds."""
