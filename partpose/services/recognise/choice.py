"""The joint choice, by explaining away: the likeliest candidate claims its data, and the rest get what is left."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from partpose.services.model.solids import interpenetrate
from partpose.services.recognise.channel import NOBODY, Candidate, Channel
from partpose.services.recognise.fit import reconsider

SHARED = 0.17  # of a candidate's data: two parts cannot both explain so much
SUNK = 0.1  # of either part, well inside the other
HOPE = 2.0  # log odds that a candidate may yet gain once its neighbours are known


def choose(
    channel: Channel, candidates: Sequence[Candidate], least: float, counts: Mapping[str, int] | None = None
) -> tuple[list[Candidate], dict[int, list[Candidate]]]:
    """The candidates that stand together with log odds over `least`, which are left holding claims 1, 2 and so on.

    Also returns, by those numbers, the others that lost their data to each. A guess beyond its model's count is left
    out, as it would keep out a guess at another.
    """
    channel.release()
    queue = [(-c.log_odds, index) for index, c in enumerate(candidates) if c.log_odds > least - HOPE]
    heapq.heapify(queue)
    chosen: list[Candidate] = []
    losers: dict[int, list[Candidate]] = {}
    taken = Counter[str]()
    while queue:
        before, index = heapq.heappop(queue)
        name = candidates[index].model.name
        if counts is not None and taken[name] >= counts[name] and before > 0:
            continue
        candidate = reconsider(channel, candidates[index], NOBODY)
        if candidate.evidence.shared > SHARED:
            losers.setdefault(candidate.evidence.holder, []).append(candidates[index])
        elif queue and candidate.log_odds < min(-queue[0][0], -before):
            heapq.heappush(queue, (-candidate.log_odds, index))
        elif candidate.log_odds > least and not collides(candidate, chosen):
            chosen.append(candidate)
            taken[name] += 1
            channel.claim(candidate, len(chosen))
    return chosen, losers


def collides(candidate: Candidate, others: Sequence[Candidate]) -> bool:
    if not others:
        return False
    gaps = np.linalg.norm(np.array([other.T[:3, 3] for other in others]) - candidate.T[:3, 3], axis=1)
    return any(
        interpenetrate((candidate.model.solid, candidate.T), (other.model.solid, other.T), SUNK)
        for other, gap in zip(others, gaps.tolist(), strict=True)
        if 2 * gap < candidate.model.diameter + other.model.diameter
    )
