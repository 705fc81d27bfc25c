"""Finds known CAD parts in range scans and stereo pairs."""
