"""The scikit-learn faces of the search and the vote."""
