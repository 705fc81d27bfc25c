"""The vision: arrays in, dataclasses out."""
