"""The Lightning modules and callbacks."""
