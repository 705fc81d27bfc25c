"""A wireframe as plain values, for users to look at."""

from typing import Any

import numpy as np

from partpose.services.geometry.views import view_directions
from partpose.services.stereo import curves
from partpose.services.stereo import wireframe as columns
from partpose.services.stereo.projection import Wire

DESCRIBED_VIEWS = 80  # of the stored ones, spread evenly: all would run to megabytes
CURVE_POINTS = 48
FIXED_SHARE = 0.002  # of the diameter, or under half a pixel in a usual image: a feature that shifts less is fixed


def describe(wire: Wire, confirmed_views: int, centre: np.ndarray) -> dict[str, Any]:
    """Features and views, with `centre` added to every point."""
    owners = wire.samples[:, columns.FEATURE].astype(int)
    totals = np.bincount(owners, minlength=len(wire.features))
    points = np.split(wire.samples[np.argsort(wire.samples[:, columns.STATION]), :3], np.cumsum(totals)[:-1])
    limb = np.isin(wire.features[:, columns.KIND], curves.LIMBS)
    directions, views = view_directions(len(wire.starts) - 1), []
    for view in np.argmax(view_directions(DESCRIBED_VIEWS) @ directions.T, axis=1):
        seen = np.bincount(owners[wire.seen[wire.starts[view] : wire.starts[view + 1]]], minlength=len(totals))
        views.append(
            {
                "direction": directions[view].round(4).tolist(),
                "visible": np.flatnonzero((seen == totals) | (limb & (seen > 0))).tolist(),
                "partly_visible": np.flatnonzero((seen > 0) & (seen < totals) & ~limb).tolist(),
            }
        )
    features = [_feature(number, row, points[number], wire, centre) for number, row in enumerate(wire.features)]
    return {
        "features": features,
        "stored_views": len(directions),
        "views": views,
        "confirmed_views": confirmed_views,
        "edge_radius_mm": round(wire.rounding[0], 3) if confirmed_views else None,
    }


def _feature(number: int, row: np.ndarray, points: np.ndarray, wire: Wire, centre: np.ndarray) -> dict[str, Any]:
    kind, span = int(row[columns.KIND]), float(row[columns.SPAN])
    middle, axis = row[columns.CENTRE : columns.CENTRE + 3] + centre, row[columns.AXIS : columns.AXIS + 3]
    told: dict[str, Any] = {"id": number, "kind": curves.KINDS[kind], "view_dependent": kind in curves.LIMBS}
    ends = (middle + np.outer((-span / 2, span / 2), axis)).round(3).tolist()
    if kind in (curves.LINE, curves.BLUNT):
        told["points"] = ends
    elif kind in curves.LIMBS:
        told |= {"points": []} if kind == curves.SILHOUETTE else {"points": [], "axis_ends": ends}
    else:
        path = points[np.unique(np.linspace(0, len(points) - 1, CURVE_POINTS).astype(int))] + centre
        told["points"] = np.vstack([path, path[: kind == curves.CIRCLE]]).round(3).tolist()
    if kind in (curves.CIRCLE, curves.ARC):
        told |= {"centre": middle.round(3).tolist(), "axis": axis.round(4).tolist()}
    if kind not in (curves.LINE, curves.CURVE):
        told["radius_mm"] = round(float(row[columns.RADIUS]), 3)
    told["length_mm"] = round(span, 3)
    if np.isfinite(row[columns.SEEN_RATE]):
        shift = float(row[columns.SHIFT_MM])
        told["learned"] = {
            "seen_rate": round(float(row[columns.SEEN_RATE]), 2),
            "shift_mm": round(shift, 3) if np.isfinite(shift) else None,
            "fixed": shift < FIXED_SHARE * wire.diameter,
            "information": round(float(row[columns.KEY]), 3),
            "key": bool(row[columns.KEY] > np.nanmean(wire.features[:, columns.KEY])),
        }
    return told
