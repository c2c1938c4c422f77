"""Estimates of g = log p/q and of divergences, from two arrays of samples."""
