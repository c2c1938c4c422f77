"""The one path from two data sets to a `Comparison`."""
