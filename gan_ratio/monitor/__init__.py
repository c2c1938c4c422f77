"""The Lightning callbacks that take readings and act on them."""
