"""The compiled code. Nothing outside this package imports Numba or llvmlite."""
