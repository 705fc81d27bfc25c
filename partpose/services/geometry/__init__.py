"""Poses, cameras, symmetry, rendering and the robust pose solver."""
