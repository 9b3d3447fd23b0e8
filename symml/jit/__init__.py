"""Compiling kernels with numba, caching them, and interpreting them for small jobs."""
