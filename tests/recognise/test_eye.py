"""The judge's eye, and the sketches that it looks at."""

import numpy as np
import pytest
from scipy.signal import correlate

from partpose.services.depth.jobs import open_scans
from partpose.services.geometry.poses import pose
from partpose.services.model.framing import HEIGHT, MAPS, WIDTH, frame_round, place_of, ray_of
from partpose.services.recognise.channel import Proposals
from partpose.services.recognise.eye import LAYERS, eye_for
from partpose.services.recognise.fit import look as judge_by_eye
from partpose.services.results import Search
from tests.depth.workshop import ABOVE, laid, look, model


@pytest.mark.parametrize("kind", ["scans", "pair"])
def test_the_eye_computes_the_network_that_its_weights_describe(kind):
    eye, rng = eye_for(kind), np.random.default_rng(0)
    sketch, cues = rng.uniform(-1, 1, (HEIGHT, WIDTH, MAPS)).astype(np.float32), rng.uniform(*eye.bounds)
    maps = sketch
    for weights, (side, stride) in zip(eye.layers, LAYERS, strict=True):
        padded = np.pad(maps, [[(side - 1) // 2] * 2] * 2 + [[0, 0]])
        sums = [correlate(padded, each.reshape(side, side, -1), "valid") for each in weights[:-1].T]
        maps = np.maximum(np.dstack(sums)[::stride, ::stride] + weights[-1], 0)
    inputs = np.concatenate([maps.mean(axis=(0, 1)), maps.max(axis=(0, 1)), np.sqrt(cues), [1]])
    expected = np.append(np.maximum(inputs @ eye.hidden, 0), 1) @ eye.output
    assert eye(sketch[None], cues[None])[0] == pytest.approx(expected, rel=1e-3, abs=1e-2)


@pytest.mark.parametrize("seed", range(5))
def test_a_frame_holds_its_outline_lengthwise_however_that_lies(seed):
    rng = np.random.default_rng(seed)
    outline = (rng.uniform(-1, 1, 200) * 0.1 + 0.01j * rng.uniform(-1, 1, 200)) * np.exp(1j * rng.uniform(0, 7))
    xs, ys = outline.real + rng.uniform(-0.3, 0.3), outline.imag + rng.uniform(-0.3, 0.3)
    frame = frame_round(xs, ys, 0.0)
    places = np.array([place_of(frame, x, y) for x, y in zip(xs, ys, strict=True)])
    assert places.min() > 0 and np.all(places.max(axis=0) < (WIDTH - 1, HEIGHT - 1))
    assert np.all(np.ptp(places, axis=0) > (0.7 * WIDTH, 0.6 * HEIGHT))
    assert place_of(frame, *ray_of(frame, 7, 11)) == pytest.approx((7, 11))


def test_the_eye_doubts_a_pose_that_has_slid():
    item, bracket = laid("bracket"), model("bracket")
    channel = open_scans(look([item]), [bracket.ranging], Search())
    true = Proposals.of(bracket.ranging, (ABOVE @ item.T_world_part @ bracket.part.T_part_centred)[None])
    found, slid = (
        channel.fit(true),
        true._replace(poses=true.poses @ pose(translation=(0.15 * bracket.part.diameter, 0, 0))),
    )
    right, wrong = (judge_by_eye(channel, poses, found, np.zeros(1))[0] for poses in (true, slid))
    assert right.min() > 0 and np.all(wrong < right - 2)
