"""Choose k, the kernel, the metric, the scaling and the column weights, and score the result."""
