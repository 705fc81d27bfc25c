"""Why a pair shows nothing: a blank image, swapped images, or a calibration that these cameras no longer have.

A right pair matches better as it is than swapped, or with its right camera tilted or rolled.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from partpose.services.errors import InputError
from partpose.services.geometry.poses import turn
from partpose.services.jit import parallel
from partpose.services.observations import StereoPair
from partpose.services.recognise.channel import Candidate
from partpose.services.stereo.epipolar import match_edges, rectification
from partpose.services.stereo.scene import Sight, look

Finder = Callable[[Sight], list[Candidate]]

BLANK_GREYS = 3.0  # between the darkest and the brightest blocks of a featureless image
LIT = (20, 245)  # greys: within these, two featureless images are of a bare table
LEAST_EDGES = 400  # points: fewer cannot show that the images disagree
LEAD = 1.08  # how much better another aim must match; a right pair leads the nearest by more than this
CLEAR_LEAD = 1.2  # and the parts in the swapped pair
EDGE_LEAD = 1.5  # and its edges alone: in a nearly empty bin they may match a third better by chance
WELL_MATCHED = 0.54  # a rig that is a few pixels off matches under half of the edges
VOUCHING = 3.0  # log odds: two parts this likely show that the images are in order
WORTH_TRYING = 0.85  # of the share matched: a swap that matches worse than this is not tried
TILTS_PX = (-28, -14, -8, -4, 4, 8, 14, 28)  # rows by which the right image may be off
ROLLS_PX = (-24, -10, 10, 24)  # the same at its side, where it is turned about its middle
POOR, FLAT = 0.33, 1.15  # a pair that matches under this share, and hardly better than when far off, is no pair


def check_images(pair: StereoPair) -> None:
    """Raise if an image is blank, or was sent twice."""
    sides = {"left": pair.left, "right": pair.right}
    blocks = {
        side: cv2.resize(image[::4, ::4], (16, 12), interpolation=cv2.INTER_AREA) for side, image in sides.items()
    }
    ranges = {side: np.ptp(blocks[side]) for side in sides}
    blank = [
        side
        for side, image in sides.items()
        if ranges[side] <= BLANK_GREYS
        and np.ptp(image) < 16 * BLANK_GREYS
        and (not LIT[0] < blocks[side].mean() < LIT[1] or ranges[side] == 0 or max(ranges.values()) > 5 * BLANK_GREYS)
    ]
    if blank:
        subject = "Both images are" if len(blank) == 2 else f"The {blank[0]} image is"
        raise InputError(f"{subject} blank. Check the lighting, the exposure and the lens cap.")
    if np.array_equal(blocks["left"], blocks["right"]) and np.array_equal(pair.left, pair.right):
        raise InputError("`left` and `right` are the same image. Send one from each camera.")


def check_pair(pair: StereoPair, sight: Sight, found: Sequence[Candidate], find: Finder) -> None:
    """Raise if the images are swapped or the calibration does not fit them, given the parts `found` in them."""
    if not (sight.matches and _telling(sight)):
        return
    share, sure = sight.matches.share, sum(part.log_odds >= VOUCHING for part in found)
    others = [0.0] if share >= WELL_MATCHED else [matched for matched, _ in _alternatives(sight)]
    if sure < 2 and pair.left.shape == pair.right.shape:
        swapped = look(StereoPair(pair.right, pair.left, pair.rig))
        if swapped.matches and swapped.matches.share > WORTH_TRYING * max(share, *others):
            # Near where verged cameras meet, edges match either way round, with depth inside out. So parts decide.
            (own, own_odds), (other, other_odds) = _support(found), _support(find(swapped))
            by_edges = own <= 0 and swapped.matches.share > max(EDGE_LEAD * share, POOR / 2, *others)
            if by_edges or (other > CLEAR_LEAD * max(own, LEAST_EDGES) and other_odds > own_odds):
                raise InputError(
                    "The left and right images are swapped: they fit the calibration better the other way round. Send "
                    "as `left` the image of its first camera, and check that its R and T take left to right."
                )
    if max(others) > LEAD * share or (not sure and share < min(POOR, FLAT * others[0])):
        raise InputError(
            "The calibration does not fit these images: their edges do not meet on its epipolar lines. Check that it "
            "is this rig's and that both were taken at once. If a camera has moved, calibrate again or send "
            "refine_camera."
        )


def likeliest_rig(sight: Sight) -> np.ndarray:
    """`T_right_left` as calibrated, or with the tilt or roll under which the images match clearly better."""
    if not (sight.matches and _telling(sight)):
        return sight.T_right_left
    return max([(LEAD * sight.matches.share, sight.T_right_left), *_alternatives(sight)], key=lambda entry: entry[0])[1]


def _support(parts: Sequence[Candidate]) -> tuple[float, float]:
    """The likely parts' gain in edge likelihood, and their log odds, each summed."""
    likely = [part for part in parts if part.log_odds > 0]
    return sum(part.evidence.detail.gain for part in likely), sum(part.log_odds for part in likely)


def _telling(sight: Sight) -> bool:
    return min(len(eye.points) for eye in sight.eyes) >= LEAST_EDGES


def _alternatives(sight: Sight) -> list[tuple[float, np.ndarray]]:
    """The share matched under each tilt and then each roll of the right camera, with its `T_right_left`."""
    T, camera = sight.T_right_left, sight.images[1].camera
    baseline = T[:3, 3] / sight.baseline
    turns = [baseline * px / camera.lens[0] for px in TILTS_PX] + [
        np.array([0, 0, 2 * px / camera.width]) for px in ROLLS_PX
    ]

    def matched(rotation: np.ndarray) -> tuple[float, np.ndarray]:
        moved = turn(rotation) @ T
        frame = rectification(moved, sight.eyes[0].lens[0])
        return match_edges(sight.images, frame).share if frame else 0.0, moved

    return parallel(matched, turns)
