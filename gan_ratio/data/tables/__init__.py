"""Tables: reading, typing columns, a reversible encoding, and writing."""
