"""What a second view of the same scenes adds, through HTTP.

    python -m benchmarks.fresh FIRST --kind families --sensor fringe --no-stereo --seed 7
    python -m benchmarks.fresh SECOND --kind families --sensor fringe --no-stereo --seed 7 --tilt -25
    python -m benchmarks.second_view FIRST SECOND

The server is not told what the frames hold. Both runs are scored on the parts that the first view shows.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.bop import Dataset, Estimate, pose
from benchmarks.drive import Driver
from benchmarks.markdown import print_table
from benchmarks.score import score
from partpose.demo.server import local_server
from partpose.services.geometry.poses import invert

SHOWN = "recall", "precision", "pickable", "wrong_picks"


def with_two_views(driver: Driver, stored: dict[str, Any], second: Dataset) -> Iterator[Estimate]:
    """The sensor is on a robot's flange, and the robot's base is the world's origin."""
    for frames in zip(driver.dataset.frames, second.frames, strict=True):
        views = {
            "scan": [frame.scan for frame in frames],
            "robot_pose": [invert(pose(frame.camera["cam_R_w2c"], frame.camera["cam_t_w2c"])) for frame in frames],
        }
        views |= {"image": [frame.picture for frame in frames]} if driver.pictures else {}
        yield from driver.ask(stored, frames[0], **views).estimates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=Dataset)
    parser.add_argument("second", type=Dataset)
    options, rows = parser.parse_args(), []
    with local_server() as client:
        stored = Driver(client, options.first, stereo=False).prepare()
        for name, pictures in (("Scan", False), ("Scan and image", True)):
            driver = Driver(client, options.first, False, pictures)
            client.update_sensor(stored["sensor"], T_flange_camera=None)
            runs = [list(driver.run(stored, told=False))]
            client.update_sensor(stored["sensor"], T_flange_camera=np.eye(4))
            runs.append(list(with_two_views(driver, stored, options.second)))
            for views, estimates in enumerate(runs, 1):
                figures = score(options.first, estimates)
                rows.append({"Input": name, "Views": views} | {shown: str(figures[shown]) for shown in SHOWN})
    print_table("A second view", rows)


if __name__ == "__main__":
    main()
