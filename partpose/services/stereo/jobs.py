"""Recognition and localization in a stereo pair: the images are checked, and handed to the recogniser."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from partpose.services.formats.calibrations import to_native
from partpose.services.observations import StereoPair
from partpose.services.recognise import pipeline
from partpose.services.recognise.channel import Candidate, Proposals
from partpose.services.recognise.choice import choose
from partpose.services.recognise.localization import locate
from partpose.services.results import Findings, Search, Start
from partpose.services.stereo import diagnosis
from partpose.services.stereo.camera_fit import refine_rig
from partpose.services.stereo.channel import SWEPT, Pair
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.scene import Sight, look
from partpose.services.stopwatch import Stopwatch

CALIBRATING = -1.5  # log odds: a rig that is off lowers them all, so parts this likely may correct it


def recognise(pair: StereoPair, models: Sequence[StereoModel], search: Search) -> Findings:
    def find(sight: Sight) -> list[Candidate]:
        channel = Pair(sight, models, search.roi, sweeps=0)
        *_, pool = pipeline.explore(channel, search, Stopwatch())
        return choose(channel, pool.candidates, CALIBRATING)[0]

    return _run(pair, models, search, find, lambda channel, watch: pipeline.recognise(channel, search, watch))


def localize(pair: StereoPair, models: Sequence[StereoModel], starts: Sequence[Start], search: Search) -> Findings:
    """`models` holds the model of each start."""

    def find(sight: Sight) -> list[Candidate]:
        placed = zip(models, starts, strict=True)
        return [locate(Pair(sight, [model]), Proposals.of(model, np.array([s.T_camera_part]))) for model, s in placed]

    return _run(
        pair, models, search, find, lambda channel, watch: pipeline.localize(channel, starts, models, search, watch)
    )


def _run(
    pair: StereoPair,
    models: Sequence[StereoModel],
    search: Search,
    find: diagnosis.Finder,
    job: Callable[[Pair, Stopwatch], Findings],
) -> Findings:
    watch = Stopwatch()
    pair, sight = _prepare(pair, search, find)
    watch.lap("prepare")
    channel = Pair(sight, models, search.roi)
    findings = job(channel, watch)
    if not search.expired():
        comparable = [part for part in channel.believed_before if part.source != SWEPT]  # as `find` does not sweep
        diagnosis.check_pair(pair, sight, comparable, find)
    watch.lap("diagnosis")
    findings.camera = to_native(pair.rig) if search.refine_camera else None
    return findings


def _prepare(pair: StereoPair, search: Search, find: diagnosis.Finder) -> tuple[StereoPair, Sight]:
    """Analyse the pair; if the cameras are to be refined, again once the parts that `find` gives have done that."""
    diagnosis.check_images(pair)
    sight = look(pair)
    if not search.refine_camera or search.expired():
        return pair, sight
    for _ in range(2):  # a tilt, then a roll
        if (T := diagnosis.likeliest_rig(sight)) is sight.T_right_left:
            break
        sight = look(pair := replace(pair, rig=replace(pair.rig, T_right_left=T)))
    parts = [found.evidence.detail for found in find(sight) if found.log_odds >= CALIBRATING]
    pair = replace(pair, rig=refine_rig(pair.rig, sight, parts))
    return pair, look(pair)
