"""Pictures, from files or arrays, held as (N, H, W, C) uint8."""
