"""What a second view of the same scenes adds.

    python -m benchmarks.fresh FIRST --kind families --sensor fringe --no-stereo --seed 7
    python -m benchmarks.fresh SECOND --kind families --sensor fringe --no-stereo --seed 7 --tilt -25
    python -m benchmarks.second_view FIRST SECOND

The engine is not told what the frames hold. Both runs are scored on the parts that the first view shows.
"""

import numpy as np

from benchmarks.bop import Dataset, Frame, pose
from benchmarks.markdown import print_table
from benchmarks.offline import Trained
from benchmarks.sets import open_trained, set_parser
from partpose.services import engine
from partpose.services.geometry.poses import invert
from partpose.services.observations import FurtherView
from partpose.services.results import Findings, Search

SHOWN = "recall", "precision", "pickable", "wrong_picks"


def figures(trained: Trained, second: Dataset | None) -> dict[str, str]:
    others = {frame.key: frame for frame in second.frames} if second else {}

    def recognise(frame: Frame) -> Findings:
        other = others.get(frame.key)
        further = (FurtherView(trained.read(other), _view(frame) @ invert(_view(other))),) if other else ()
        return engine.recognise(trained.read(frame), list(trained.models.values()), Search(further_views=further))

    scored = trained.figures(recognise)
    return {name: str(scored[name]) for name in SHOWN}


def _view(frame: Frame) -> np.ndarray:
    """`T_camera_world`."""
    return pose(frame.camera["cam_R_w2c"], frame.camera["cam_t_w2c"])


def main() -> None:
    parser = set_parser(__doc__)
    parser.add_argument("first")
    parser.add_argument("second")
    options, rows = parser.parse_args(), []
    for mode in ("depth", "picture"):
        trained = open_trained(options.first, options, mode)
        for views, second in enumerate((None, Dataset(options.second)), 1):
            rows.append({"Input": mode, "Views": views} | figures(trained, second))
    print_table("A second view", rows)


if __name__ == "__main__":
    main()
