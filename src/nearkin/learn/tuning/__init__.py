"""Choosing k, the kernel, the metric, the scaling and the column weights."""
