"""Runs: from settings to a trained folder, and back."""
