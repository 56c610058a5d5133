"""Exact search on a torch device. Nothing else in nearkin imports torch up front."""
