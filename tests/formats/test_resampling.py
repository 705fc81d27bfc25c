import numpy as np
from scipy.ndimage import map_coordinates

from partpose.services.formats.resampling import resampled_depth


def test_depth_is_interpolated_on_a_surface_and_never_across_its_edge():
    u, v = np.random.default_rng(0).uniform(0, 19, (2, 30, 30)).astype(np.float32)
    slope = np.float32(600 + np.add.outer(np.arange(20), np.sin(np.arange(20))))
    steps = np.float32(np.random.default_rng(1).permutation(400).reshape(20, 20) * 500)
    for depth, order in (slope, 1), (steps, 0):
        expected = map_coordinates(depth, [v, u], order=order)
        np.testing.assert_allclose(resampled_depth(depth, u, v, 1000.0), expected, atol=1e-3)
    assert not resampled_depth(slope, u - 20, v, 1000.0).any()
