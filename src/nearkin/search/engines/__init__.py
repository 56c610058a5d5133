"""The ways to find candidate neighbours. `catalogue.py` lists them."""
