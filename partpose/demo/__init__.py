"""The demonstration: a server of its own, sample parts, and simulated sensors."""
