"""Readers for what users bring, and reversible encodings of it."""
