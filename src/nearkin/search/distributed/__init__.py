"""The search over a Dask cluster."""
