"""Families of critics. Each fits g = log p/q on training rows, as a few candidates."""
