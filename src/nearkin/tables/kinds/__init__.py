"""One class for each kind of column. `tables/inference.py` lists them."""
