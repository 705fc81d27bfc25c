"""From a pose to a pick: frames, calibration, grasps, collisions and ordering."""
