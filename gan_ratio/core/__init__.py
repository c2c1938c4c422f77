"""What every layer shares: errors, options, seeds, devices and safe writes."""
