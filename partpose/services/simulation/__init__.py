"""Sensors and scenes: the one simulator behind training, the demo and the tests."""
