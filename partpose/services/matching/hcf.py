"""Highest Confidence First (Chou and Brown) on a Markov random field whose sites are off or on."""

import heapq

import numpy as np

from partpose.services.jit import kernel

UNCOMMITTED = -1


@kernel
def neighbour_lists(sites: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(E, 2) int64 pairs as lists: (sites + 1,) starts, then each neighbour and the pair that joins it."""
    starts = np.zeros(sites + 1, np.int64)
    for pair in range(len(pairs)):
        starts[pairs[pair, 0] + 1] += 1
        starts[pairs[pair, 1] + 1] += 1
    for site in range(sites):
        starts[site + 1] += starts[site]
    filled = starts[:-1].copy()
    neighbours, joins = np.empty(2 * len(pairs), np.int64), np.empty(2 * len(pairs), np.int64)
    for pair in range(len(pairs)):
        for side in range(2):
            site = pairs[pair, side]
            neighbours[filled[site]], joins[filled[site]] = pairs[pair, 1 - side], pair
            filled[site] += 1
    return starts, neighbours, joins


@kernel
def highest_confidence_first(
    energies: np.ndarray, pairs: np.ndarray, kinds: np.ndarray, potentials: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Label the sites so that no single change lowers the energy. Returns the labels and what being on costs each.

    `energies` is (N,): a site's own energy when on, less that when off. Each of the (E, 2) int64 `pairs` has the
    symmetric 2x2 potential `potentials[kinds[e]]`. Uncommitted sites exert no potential; the least stable site is
    always the next to commit or change.
    """
    starts, neighbours, joins = neighbour_lists(len(energies), pairs)
    cost, labels = energies.copy(), np.full(len(energies), UNCOMMITTED, np.int64)
    queued = np.empty(len(cost))  # the stability under which each site stands in the heap; never above its true one
    heap = [(0.0, 0)]
    heap.pop()
    for site in range(len(cost)):
        queued[site] = _stability(UNCOMMITTED, cost[site])
        heapq.heappush(heap, (queued[site], site))
    while heap:
        key, site = heapq.heappop(heap)
        if key != queued[site]:
            continue
        queued[site] = np.inf
        old, new = labels[site], int(cost[site] < 0)
        if _stability(old, cost[site]) > key:
            _requeue(heap, queued, site, old, cost[site])
            continue
        labels[site] = new
        for at in range(starts[site], starts[site + 1]):
            other, table = neighbours[at], potentials[kinds[joins[at]]]
            cost[other] += table[1, new] - table[0, new]
            if old != UNCOMMITTED:
                cost[other] -= table[1, old] - table[0, old]
            _requeue(heap, queued, other, labels[other], cost[other])
    return labels == 1, cost


@kernel
def _stability(label: int, cost: float) -> float:
    """Negative where a site wants to commit or change, by the energy that it would save."""
    if label == UNCOMMITTED:
        return -abs(cost) - 1e-6
    return -cost if label == 1 else cost


@kernel
def _requeue(heap: list[tuple[float, int]], queued: np.ndarray, site: int, label: int, cost: float) -> None:
    stability = _stability(label, cost)
    if stability < min(queued[site], -1e-9):
        queued[site] = stability
        heapq.heappush(heap, (stability, site))
