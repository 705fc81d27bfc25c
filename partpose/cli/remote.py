"""The arguments of the commands that talk to a running server. `actions` carries them out."""

import argparse
import gc
import os
import sys
from pathlib import Path

UNITS = ("mm", "cm", "m", "inch")
JOB_FILTERS = ("kind", "status", "outcome", "database", "cell", "since", "until")
DISCARD = "go ahead even if that drops a calibration or a hand-eye"


def register(commands: argparse._SubParsersAction) -> None:
    _models(_group(commands, "models", "add, list and train parts"))
    _sensors(_group(commands, "sensors", "add, list and calibrate sensors"))
    _cells(_group(commands, "cells", "store a robot cell's settings"))
    _question(commands, "recognise", "find known parts in a scan or a stereo pair")
    for name, summary in (("localize", "refine rough poses"), ("verify", "check that parts are where they should be")):
        question = _question(commands, name, summary)
        question.add_argument("--poses", type=Path, metavar="FILE", help='JSON: [{"model", "T_camera_part"}, ...]')
    jobs = _command(commands, "jobs", "jobs", "list the newest jobs, or show one")
    jobs.add_argument("job", nargs="?")
    jobs.add_argument("--limit", type=int, default=20)
    jobs.set_defaults(filters=JOB_FILTERS)
    for name in JOB_FILTERS:
        jobs.add_argument(f"--{name}")
    jobs.add_argument("--save", type=Path, metavar="FOLDER", help="write the job's settings and files")
    replay = _command(commands, "replay", "replay", "run a job again, with changes", "job")
    replay.add_argument("--without", metavar="A,B", help="fields to put back to their defaults")
    _field_option(replay)
    prune = _command(commands, "delete-jobs", "delete_jobs", "remove old jobs")
    prune.add_argument("--older-than-days", type=float, required=True)
    export = _command(commands, "export", "export", "write a database, the sensors and its cells to a file", "database")
    export.add_argument("file", type=Path, metavar="FILE.zip")
    load = _command(commands, "import", "import_", "add what an export holds", "database")
    load.add_argument("file", type=Path, metavar="FILE.zip")
    load.add_argument("--replace", action="store_true", help="also replace sensors and cells whose names are taken")
    view = _command(commands, "view", "view", "show a job's scan and parts in 3-D (needs Open3D)")
    view.add_argument("job")
    view.add_argument("--save", type=Path, metavar="FILE.ply", help="write a coloured cloud instead of a window")


def _models(verbs: argparse._SubParsersAction) -> None:
    add = _command(verbs, "add", "add_models", "upload meshes, STEP files or scanned clouds", "database")
    add.add_argument("files", type=Path, nargs="+", metavar="file")
    add.add_argument("--name", help="by default the file's, without its extension")
    add.add_argument("--units", choices=UNITS, help="needed unless the format states them")
    add.add_argument("--symmetry", metavar="JSON", help="turns that do not matter to the cell")
    _command(verbs, "list", "list_models", "list models").add_argument("database", nargs="?")
    _command(verbs, "remove", "remove_model", "delete a model", "database", "name")
    _command(verbs, "train", "train", "learn how a sensor sees every model", "database", "sensor")
    grasps = _command(verbs, "grasps", "set_grasps", "replace a model's grasps", "database", "name")
    grasps.add_argument("file", type=Path, help='JSON: [{"name", "T_part_tcp", "priority"}, ...]')
    propose = _command(verbs, "propose", "propose_grasps", "find grasps for a cup or two fingers", "database", "name")
    propose.add_argument("gripper", type=Path, help="JSON: the gripper by its sizes")
    propose.add_argument("--count", type=int)
    propose.add_argument("--store", action="store_true", help="replace the model's grasps with them")
    _command(verbs, "confirm", "confirm_model", "use what was taught for the model's old shape", "database", "name")


def _sensors(verbs: argparse._SubParsersAction) -> None:
    add = _command(verbs, "add", "add_sensor", "store a sensor, or replace it whole", "name")
    _sensor_options(add)
    add.add_argument("--discard", action="store_true", help=DISCARD)
    _sensor_options(_command(verbs, "set", "update_sensor", "change some of a sensor's fields", "name"))
    _command(verbs, "list", "list_sensors", "list sensors")
    _command(verbs, "remove", "remove_sensor", "delete a sensor", "name")

    hand_eye = _command(verbs, "hand-eye", "hand_eye", "find the sensor's place in the robot's frames", "name")
    hand_eye.add_argument("stops", type=Path, help='JSON: [{"robot_pose", and "scan", "image", or "left" and "right"}]')
    hand_eye.add_argument("--mount", choices=("fixed", "flange"), required=True)
    target = hand_eye.add_mutually_exclusive_group(required=True)
    target.add_argument("--database", "-d", help="that holds the part shown")
    target.add_argument("--corners", type=int, nargs=2, metavar=("COLUMNS", "ROWS"), help="a board's inner corners")
    hand_eye.add_argument("--square-mm", type=float)
    hand_eye.add_argument("--marker-mm", type=float, help="of a ChArUco board")
    hand_eye.add_argument("--dictionary", help="of a ChArUco board, such as 5x5_100")
    hand_eye.add_argument("--model", help="the part shown, if the database has others")
    hand_eye.add_argument("--pose-format", help="of the robot's poses, unless they are 4x4")

    rig = _command(verbs, "calibrate", "calibrate", "calibrate a stereo rig from checkerboard pairs", "name")
    for side in ("--left", "--right"):
        rig.add_argument(side, type=Path, nargs="+", required=True, metavar="IMAGE")
    rig.add_argument("--corners", type=int, nargs=2, required=True, metavar=("COLUMNS", "ROWS"), help="inner corners")
    rig.add_argument("--square-mm", type=float, required=True)


def _cells(verbs: argparse._SubParsersAction) -> None:
    add = _command(verbs, "add", "add_cell", "store a cell, or replace it whole", "name")
    add.add_argument("file", type=Path, help="JSON: defaults for any job field")
    add.add_argument("--discard", action="store_true", help=DISCARD)
    change = _command(verbs, "set", "update_cell", "change some of a cell's fields", "name")
    change.add_argument("field", type=_field, nargs="+", metavar="NAME=VALUE", help="null removes a field")
    reference = _command(verbs, "reference", "set_reference", "store a scan of what never moves", "name")
    scans = reference.add_mutually_exclusive_group(required=True)
    scans.add_argument("scans", type=Path, nargs="*", default=[], metavar="scan")
    scans.add_argument("--remove", action="store_true")
    reference.add_argument("--robot-pose", action="append", metavar="JSON")
    _command(verbs, "list", "list_cells", "list cells")
    _command(verbs, "remove", "remove_cell", "delete a cell", "name")


def _question(commands: argparse._SubParsersAction, name: str, summary: str) -> argparse.ArgumentParser:
    parser = _command(commands, name, "ask", summary)
    parser.set_defaults(question=name, poses=None)
    parser.add_argument("file", type=Path, help="a depth image, a point cloud, or the left image of a pair")
    parser.add_argument("right", type=Path, nargs="?", help="the right image of a pair")
    views = parser.add_argument_group("views", "Repeat these for several views, in the scans' order.")
    views.add_argument("--scan", type=Path, action="append", default=[], metavar="FILE", help="a further view")
    views.add_argument("--image", type=Path, action="append", metavar="FILE", help="a scan's picture, on its pixels")
    views.add_argument("--sensor", "-s", action="append")
    views.add_argument("--robot-pose", action="append", metavar="JSON", help="the flange, for a sensor on the robot")
    parser.add_argument("--database", "-d")
    parser.add_argument("--tolerance-mm", type=float, help="how exact an accepted pose must be")
    parser.add_argument("--cell", "-c")
    parser.add_argument("--models", metavar="A,B", help="look for these only")
    parser.add_argument("--pose-format", help="kuka, fanuc, yaskawa, abb, ur or ros")
    parser.add_argument("--overlay", type=Path, metavar="FILE.png", help="save the result drawn over the input")
    _sensor_options(parser)
    return parser


def _sensor_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--calibration", type=Path, action="append", metavar="FILE", help="twice for two files")
    parser.add_argument("--units", choices=UNITS, help="of clouds, float depth and a baseline")
    parser.add_argument("--depth-scale", type=float, help="millimetres per count of an integer depth image")
    parser.add_argument("--rectified", action=argparse.BooleanOptionalAction, help="the images of a ROS camera_info")
    parser.add_argument("--noise-mm", type=float)
    parser.add_argument("--working-distance-mm", type=float)
    _field_option(parser)


def _field_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--field", "-F", type=_field, action="append", default=[], metavar="NAME=VALUE", help="any other form field"
    )


def _field(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write NAME=VALUE, such as max_results=1")
    return name, value


def _group(commands: argparse._SubParsersAction, name: str, summary: str) -> argparse._SubParsersAction:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar="VERB")


def _command(
    commands: argparse._SubParsersAction, name: str, action: str, summary: str, *positionals: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=_run, action=action)
    for positional in positionals:
        parser.add_argument(positional)
    server = parser.add_argument_group("server", "An API key is read from PARTPOSE_API_KEY.")
    server.add_argument("--url", help="by default PARTPOSE_URL, or http://127.0.0.1:8000")
    server.add_argument("--json", action="store_true", help="print the server's JSON instead of tables")
    return parser


def _run(options: argparse.Namespace) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin while the server works
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # httpx's own command line is slow to import
    from partpose.cli import actions, tables
    from partpose.client import Client, PartposeError

    gc.freeze()  # or the exit would search all that was just imported for garbage
    try:
        with Client(options.url) as client:
            tables.show(getattr(actions, options.action)(client, options), options.json)
    except (PartposeError, OSError) as error:
        print(f"partpose: {error}", file=sys.stderr)
        return 1
    return 0
