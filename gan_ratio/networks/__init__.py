"""Default generators and discriminators."""
