"""One small part in one small scene, as the files that a cell would send."""

import json
from functools import cache

import cv2
import numpy as np

from partpose.services.formats.calibrations import to_native
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import transform
from partpose.services.simulation import range_sensor, samples, scenes, stereo_camera

PART = samples.sample("wedge")
STL = samples.stl_bytes(PART)
SCENE = scenes.on_table([("wedge", PART)], seed=1, area_mm=(10, 10))
T_CAMERA_WORLD = scenes.overhead(tilt_deg=25)
T_CAMERA_PART = T_CAMERA_WORLD @ SCENE.items[0].T_world_part
CAMERA = Camera.centred(240, 180, 800.0)
RIG = stereo_camera.verged_rig(400, 300, 1350.0)
DEPTH_SCALE = 0.05
LENS_FILE = "lens.json", json.dumps(to_native(CAMERA)).encode()
RIG_FILE = "rig.json", json.dumps(to_native(RIG)).encode()


def png(image):
    return cv2.imencode(".png", image)[1].tobytes()


@cache
def scan():
    depth, _ = range_sensor.scan(range_sensor.RangeSensor(CAMERA), SCENE.placed(T_CAMERA_WORLD))
    return png(np.round(depth / DEPTH_SCALE).astype(np.uint16))


@cache
def pair():
    taken = stereo_camera.photograph(stereo_camera.StereoCamera(RIG), SCENE, T_CAMERA_WORLD)
    return {"left": ("left.png", png(taken.left)), "right": ("right.png", png(taken.right))}


def miss_mm(T_found, T_true=T_CAMERA_PART):
    """How far the worst corner of the part is off."""
    offsets = transform(np.array(T_found), PART.vertices) - transform(T_true, PART.vertices)
    return np.linalg.norm(offsets, axis=1).max()


def form(**fields):
    """Lists, arrays and objects as JSON text."""
    return {
        name: value if isinstance(value, str) else json.dumps(value, default=np.ndarray.tolist)
        for name, value in fields.items()
        if value is not None
    }


def put_sensor(server, name="bench", calibration=LENS_FILE, **fields):
    data = form(depth_scale=DEPTH_SCALE, **fields)
    return server.http.put(f"/v1/sensors/{name}", data=data, files={"calibration": calibration})


def put_model(server, database, name="wedge", filename="wedge.stl", data=STL, wait=0, **fields):
    url = f"/v1/databases/{database}/models/{name}"
    return server.http.put(
        url, params={"wait": wait}, data=form(units="mm", **fields), files={"file": (filename, data)}
    )


def stock(server):
    """Give a server the database and the sensor `bench`."""
    put_sensor(server).raise_for_status()
    server.upload("bench", "wedge", "wedge.stl", STL)
    return server


def ask(server, call="recognitions", wait=60, filename="scan.png", files=None, headers=None, **fields):
    data = form(**{"database": "bench", "sensor": "bench"} | fields)
    files = {"scan": (filename, scan())} if files is None else files
    return server.http.post(f"/v1/{call}", params={"wait": wait}, data=data, files=files, headers=headers)


def found(job):
    """The job's one detection, which must be the part, accepted, in its place."""
    assert job["status"] == "succeeded", job["error"]
    [detection] = job["result"]["detections"]
    assert detection["accepted"] and miss_mm(detection["T_camera_part"]) < 1
    return detection


def refusal(reply, status):
    """The detail of a problem reply."""
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), reply.text
    return reply.json()["detail"]
