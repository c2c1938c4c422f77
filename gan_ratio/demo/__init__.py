"""The worked example, whose exact divergences are known."""
