"""Why a model answered as it did, and how well it does, as plain data."""
