"""Train GANs and watch log p/q."""
