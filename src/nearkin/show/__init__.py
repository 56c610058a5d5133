"""Plots, terminal tables and HTML. Whatever text users gave is shown as text."""
