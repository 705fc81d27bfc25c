"""A scan with its picture."""

from functools import cache

import cv2
import numpy as np
import pytest

from partpose.services.depth.gridding import as_depth_image
from partpose.services.errors import InputError
from partpose.services.geometry.poses import pose
from partpose.services.image.contour import seek
from partpose.services.image.picture import read_edges
from partpose.services.model.samples import columns, locate
from partpose.services.observations import Cloud, DepthImage
from partpose.services.simulation.finishes import FINISHES
from partpose.services.simulation.heaps import in_bin
from partpose.services.simulation.samples import sample
from partpose.services.simulation.scanners import Scanner, capture
from partpose.services.simulation.scenes import overhead
from tests.depth.workshop import error, find


@cache
def shiny_bin(sensor="speckle", seed=1):
    scene, scanner = in_bin([("shaft", sample("shaft"))] * 14, seed, (260.0, 180.0, 70.0)), Scanner(sensor)
    view = overhead(scanner.distance_mm, 8, 1)
    shot = capture(scanner, scene, [FINISHES["blasted"]] * 14, view, seed, False)
    return [view @ item.T_world_part for item in scene.items], DepthImage(shot.depth, scanner.rig.left, shot.left)


def errors(truths, findings):
    return [min(error("shaft", d.T_camera_part, T) for T in truths) for d in findings.detections]


def test_the_picture_places_shiny_parts_better_than_a_coarse_scan_alone():
    truths, data = shiny_bin()
    alone, together = (errors(truths, find(each, "shaft")) for each in (DepthImage(data.depth, data.camera), data))
    assert len(together) >= 8 and np.median(together) < 0.8 * np.median(alone)


@pytest.mark.parametrize("fault", ["shifted", "turned"])
def test_a_picture_that_is_not_registered_is_refused(fault):
    data = shiny_bin("fringe")[1]
    picture = (
        np.roll(data.picture, (25, 30), (0, 1))
        if fault == "shifted"
        else np.ascontiguousarray(np.rot90(data.picture[:, :768]).repeat(2, axis=1)[:, :1024])
    )
    with pytest.raises(InputError, match="not registered"):
        find(DepthImage(data.depth, data.camera, picture), "shaft")


def test_an_organised_clouds_picture_lands_on_the_pixels_of_its_grid():
    data = shiny_bin("fringe")[1]
    pixels = np.flatnonzero(data.depth)
    points = data.camera.unproject(data.depth).reshape(-1, 3)[pixels]
    image, T_cloud_image = as_depth_image(Cloud(points, picture=data.picture, pixels=pixels))
    left, top = np.rint(data.camera.K[:2, 2] - image.camera.K[:2, 2]).astype(int)
    own = data.picture[top : top + image.camera.height, left : left + image.camera.width]
    assert np.array_equal(T_cloud_image, pose()) and np.abs(image.picture.astype(int) - own).mean() < 0.5


@pytest.mark.parametrize("seed", range(5))
def test_an_edge_is_found_to_a_fifth_of_a_pixel_in_any_direction_and_colour(seed):
    rng = np.random.default_rng(seed)
    angle, offset, s = rng.uniform(0, 2 * np.pi), rng.uniform(-1.5, 1.5), columns()[0]
    v, u = np.mgrid[:64, :64] - 32.0
    side = np.clip(u * np.cos(angle) + v * np.sin(angle) - offset + 0.5, 0, 1)
    picture = np.full((64, 64, 3), 120, np.uint8)
    picture[..., seed % 3] = cv2.GaussianBlur(150 + 50 * side, (0, 0), 0.6)
    s["u"][0], s["v"][0], s["du"][0], s["dv"][0], s["pixel"][0] = 32, 32, np.cos(angle), np.sin(angle), 1
    locate(s, 1, (64, 64), (64, 64), 1, 13.0)
    seek(s, 1, read_edges(picture, np.ones((64, 64), np.float32)).gradient, 2.0)
    assert s["hit"][0] > 0.5 and s["residual"][0] == pytest.approx(offset, abs=0.2)
