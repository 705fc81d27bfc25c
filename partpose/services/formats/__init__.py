"""Bytes to meshes, scans, images and calibrations. The only place that converts units."""
