"""Recognition and localization in range data: the scans are made ready, and handed to the recogniser."""

from collections.abc import Sequence

import numpy as np

from partpose.services.depth.channel import Scans
from partpose.services.depth.emptiness import hints, unexplained
from partpose.services.depth.model import RangeModel
from partpose.services.depth.view import count_points, prepare
from partpose.services.observations import FurtherView, RangeData
from partpose.services.recognise import pipeline
from partpose.services.results import Findings, Search, Start
from partpose.services.stopwatch import Stopwatch


def recognise(data: RangeData, models: Sequence[RangeModel], search: Search) -> Findings:
    watch, channel = Stopwatch(), open_scans(data, models, search)
    if channel is None:
        return Findings("no_data", stats={"points": count_points(data)})
    watch.lap("prepare")
    findings, (first, _) = pipeline.recognise(channel, search, watch), channel.views[0]
    findings.unexplained = unexplained(first) if findings.complete else []
    findings.hints += hints(first) if findings.outcome in ("no_match", "empty") else []
    watch.lap("report")
    return findings


def localize(data: RangeData, models: Sequence[RangeModel], starts: Sequence[Start], search: Search) -> Findings:
    """`models` holds the model of each start."""
    watch, channel = Stopwatch(), open_scans(data, list(dict.fromkeys(models)), search)
    if channel is None:
        findings = pipeline.unlooked("no_data", starts, models, "The scan holds no data.")
        findings.stats["points"] = count_points(data)
        return findings
    watch.lap("prepare")
    return pipeline.localize(channel, starts, models, search, watch)


def open_scans(data: RangeData, models: Sequence[RangeModel], search: Search) -> Scans | None:
    """None if no view holds a piece of surface."""
    given = FurtherView(data, np.eye(4)), *search.further_views
    views = [view for each in given if (view := prepare(each.data, each.T_camera_view, models, search))]
    return Scans(views, {"points": count_points(data)}) if views else None
