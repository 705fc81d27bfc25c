"""From candidates to detections: the joint choice, then each chosen pose against its twins and rivals."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from partpose.services.geometry.solver import covariance
from partpose.services.jit import parallel
from partpose.services.matching.choice import choose
from partpose.services.matching.sameness import same_place, spin_axes
from partpose.services.matching.solids import sunk_share
from partpose.services.ranging.candidate import Candidate, examine
from partpose.services.ranging.pool import SAME_PLACE, SHARED
from partpose.services.ranging.refinement import CLOSE, FINAL, glance, promise, refine, tolerance
from partpose.services.ranging.rivalry import lead, make_ring
from partpose.services.ranging.scan import Scan
from partpose.services.ranging.scoring import score
from partpose.services.ranging.setting import Setting
from partpose.services.ranging.surroundings import Surroundings
from partpose.services.results import ACCEPT_SCORE, LIST_SCORE, Detection, Rival, Search

MOST_CANDIDATES = 400
ALPHA, BETA = 0.5, 0.425  # the paper's thresholds: a part with less in view is listed, but never accepted
MOST_REJECTED = 3
MOST_RIVALS = 3
MOST_DUELS = 64
MOST_UPSETS = 3
TIE = 0.2  # a smaller lead does not even change which of two rivals is listed
HOPELESS = 0.1  # below this score not even a better twin would be listed
SUNK_IN_PART = 0.04  # of a part's surface, well inside another
SUNK_IN_WALL = 4.0  # tolerances
TWIN_GLANCE = 128, 64, 0.004  # surface points, outline points, slack in diameters
TWIN_BEHIND = 0.12  # a twin whose promise is this much lower is refuted at a glance
RIVAL_SHARE = 0.6  # of a part's data, that a rival must explain too
RIVAL_SCORE = 0.1  # of a part's score
LOOSE = 0.015  # of the diameter: a standard deviation this large means that the data leaves a direction free


def decide(
    setting: Setting, candidates: Sequence[Candidate], search: Search
) -> tuple[list[Detection], list[Detection]]:
    """The detections to list, best first, and the best few that fell short."""
    scan, taken = setting.scan, Counter[str]()
    listed, short = [], []
    _excuse_touching(scan, candidates)
    for best, others in sorted(choose_jointly(scan, candidates), key=lambda choice: -choice[0].score):
        name = best.model.name
        if best.score >= min(search.min_score, HOPELESS) and (
            search.counts is None or taken[name] < search.counts[name]
        ):
            taken[name] += 1
            listed.append((best, others))
        elif best.score < LIST_SCORE:
            short.append(best)
    sure = [best for best, _ in listed if best.score >= ACCEPT_SCORE]

    def judge(choice: tuple[Candidate, list[Candidate]]) -> Detection:
        return report(scan, *settle(scan, setting.surroundings, *choice, [c for c in sure if c is not choice[0]]))

    judged = sorted(parallel(judge, listed), key=lambda detection: -detection.score)
    taken.clear()
    detections = []
    for detection in judged:  # a duel may have renamed one
        taken[detection.model] += 1
        if detection.score >= search.min_score and (
            search.counts is None or taken[detection.model] <= search.counts[detection.model]
        ):
            detections.append(detection)
    rejected = [d for d in judged if d.score < search.min_score] + [report(scan, c, []) for c in short[:MOST_REJECTED]]
    return detections, rejected[:MOST_REJECTED]


def _excuse_touching(scan: Scan, candidates: Sequence[Candidate]) -> None:
    """Flush neighbours run on into each other. That is no fault where the neighbour would be sure but for the same."""
    owners = np.full(scan.cells.size, -1, np.int32)
    leaky = [c for c in candidates if c.evidence["surface_runs_on"] > 0.01]
    hopes = {c: c.score for c in candidates} | {
        c: score(c.evidence | {"surface_runs_on": 0, "outline_runs_on": 0}) for c in leaky
    }
    hopeful = sorted((c for c in candidates if hopes[c] >= ACCEPT_SCORE), key=lambda c: -c.promise)
    for number, candidate in enumerate(hopeful):
        if np.mean(owners[candidate.tally.matched] >= 0) < SHARED / 3:
            owners[candidate.tally.matched] = number
    for number, candidate in enumerate(hopeful):
        if candidate in leaky and np.mean(owners[candidate.tally.matched] == number) > 1 - SHARED:
            candidate.excuse(float(np.mean(owners[candidate.tally.leaks] >= 0)))


def overlaps(candidates: Sequence[Candidate], cells: int) -> np.ndarray:
    """(N, N): the share of candidate i's data that candidate j explains too."""
    sizes = np.array([len(c.tally.matched) for c in candidates])
    indices = np.concatenate([c.tally.matched for c in candidates])
    matrix = sparse.csr_array(
        (np.ones(len(indices), np.float32), indices, np.append(0, sizes.cumsum())), (len(sizes), cells)
    )
    return (matrix @ matrix.T).toarray() / sizes[:, None]


def collide(a: Candidate, T_a: np.ndarray, b: Candidate) -> bool:
    one, other = a.model.solid, b.model.solid
    return (
        max(sunk_share(one, T_a, other, b.T_camera_part), sunk_share(other, b.T_camera_part, one, T_a)) > SUNK_IN_PART
    )


def _within_reach(candidates: Sequence[Candidate]) -> np.ndarray:
    """(N, N) booleans: whose bounding spheres meet."""
    centres = np.reshape([c.T_camera_part[:3, 3] for c in candidates], (-1, 3))
    radii = np.array([c.model.solid.size[0] for c in candidates])
    return cdist(centres, centres) < radii[:, None] + radii


def choose_jointly(scan: Scan, candidates: Sequence[Candidate]) -> list[tuple[Candidate, list[Candidate]]]:
    """The chosen candidates, best first, each with the others that explain most of the same data."""
    candidates = sorted(candidates, key=lambda c: -c.gain)[:MOST_CANDIDATES]
    if not candidates:
        return []
    shares = overlaps(candidates, scan.cells.size)
    conflicts, gains = np.maximum(shares, shares.T) > SHARED, np.array([c.gain for c in candidates])
    checked = conflicts | np.eye(len(candidates), dtype=bool) | ~_within_reach(candidates)
    while True:  # solids are compared only once both are chosen
        chosen = np.flatnonzero(choose(gains, conflicts))
        before = conflicts.sum()
        for i, j in chosen[np.argwhere(np.triu(~checked[np.ix_(chosen, chosen)]))].tolist():
            checked[i, j] = True
            conflicts[i, j] = conflicts[j, i] = collide(candidates[i], candidates[i].T_camera_part, candidates[j])
        if conflicts.sum() == before:
            break
    return [(candidates[i], [candidates[j] for j in np.flatnonzero(shares[i] > RIVAL_SHARE) if j != i]) for i in chosen]


def settle(
    scan: Scan,
    surroundings: Surroundings,
    best: Candidate,
    others: Sequence[Candidate],
    neighbours: Sequence[Candidate],
) -> tuple[Candidate, list[Rival]]:
    """Let the data decide between a candidate, its twins and the `others`. Those it cannot rule out are rivals."""
    others = [other for other in others if other.score > RIVAL_SCORE * best.score]
    beaten: list[Candidate] = []
    while True:
        met, rivals, ring = [(best, best.T_camera_part)], [], None
        challengers = [(c, c.T_camera_part) for c in beaten + others] + [
            (best, T) for T in _twins(scan, surroundings, best)
        ]
        for kind, T in challengers:
            if len(met) > MOST_DUELS or len(rivals) == MOST_RIVALS or any(_same(kind, T, *known) for known in met):
                continue
            met.append((kind, T))
            ring = ring or make_ring(scan, best.model.shape, best.T_camera_part)
            margin = lead(ring, kind.model.shape, T)
            if margin < 1 and not any(collide(kind, T, neighbour) for neighbour in neighbours):
                rivals.append((margin, kind, T))
        rivals.sort(key=lambda rival: rival[0])
        fresh = [r for r in rivals if r[0] < -TIE and not any(_same(r[1], r[2], c, c.T_camera_part) for c in beaten)]
        winner = examine(scan, surroundings, fresh[0][1].model, fresh[0][2]) if fresh else best
        if winner is best or winner.score < RIVAL_SCORE * best.score or len(beaten) == MOST_UPSETS:
            return best, [Rival(kind.model.name, T, min(kind.score, best.score)) for _, kind, T in rivals]
        beaten.append(best)
        winner.source, best = best.source, winner


def _same(a: Candidate, T_a: np.ndarray, b: Candidate, T_b: np.ndarray) -> bool:
    return a.model is b.model and same_place(a.model.probes, T_a, T_b, SAME_PLACE * a.model.diameter)


def _twins(scan: Scan, surroundings: Surroundings, candidate: Candidate) -> np.ndarray:
    """The candidate's near-symmetric twins that a glance does not refute, refined."""
    model, T = candidate.model, candidate.T_camera_part
    poses = np.concatenate([T[None], T @ model.part.twins])
    promises = promise(glance(scan, model.template, poses, *TWIN_GLANCE))
    order = np.argsort(-promises[1:], kind="stable") + 1
    poses = poses[order[promises[order] > promises[0] - TWIN_BEHIND]]
    refine(scan, model.template, poses, CLOSE)
    deepest = max(SUNK_IN_WALL, 2 * candidate.evidence["sunk"]) * tolerance(scan, model.diameter, T[2, 3])
    return poses[[surroundings.sunk_depth(scan, model.solid.skin, pose) < deepest for pose in poses]]


def report(scan: Scan, candidate: Candidate, rivals: list[Rival]) -> Detection:
    """Polish a candidate's pose on all its points, and say how well the data fixes it."""
    model, T = candidate.model, candidate.T_camera_part.copy()
    system = refine(scan, model.template, T[None], FINAL)[0]
    spread, worst = covariance(system, model.diameter / 2, spin_axes(model.part, T))
    evidence = candidate.evidence
    in_view = evidence["alpha"] >= ALPHA and evidence["beta"] >= BETA
    detection = Detection(
        model.name, T, candidate.score * (1 if in_view else ACCEPT_SCORE * 0.99), spread, 1 - evidence["hidden"] - evidence["unmeasured"],
        {**evidence, "source": candidate.source}, rivals, unconstrained=worst > LOOSE * model.diameter,
    )  # fmt: skip
    detection.reason = _reason(detection)
    return detection


def _reason(detection: Detection) -> str | None:
    """Why a detection is not accepted, by the worst of its evidence."""
    evidence = detection.evidence
    if detection.accepted:
        return None
    if detection.score >= ACCEPT_SCORE or any(rival.score >= ACCEPT_SCORE for rival in detection.rivals):
        if detection.rivals:
            return "Another model or pose explains the scan at least as well: see the rivals."
        return "The visible surfaces leave the part free to slide or turn."
    faults = {  # each as a multiple of what is still usual for a right pose
        "It would be sunk into the table or a wall.": evidence["sunk"] / SUNK_IN_WALL,
        f"The sensor saw through {evidence['seen_through']:.0%} of its surface.": evidence["seen_through"] / 0.03,
        "The scanned surface goes on where the part would end.": (
            evidence["surface_runs_on"] + evidence["surface_folds_on"]
        )
        / 0.08,
        "The scanned surface has another shape.": evidence["near_misses"] / 0.1,
        f"Only {evidence['alpha']:.0%} of its surface was found in the scan.": (1 - evidence["alpha"]) / (1 - ALPHA),
    }
    return max(faults, key=faults.__getitem__)
