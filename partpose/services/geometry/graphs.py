"""Which things hang together."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def linked_groups(count: int, links: np.ndarray) -> np.ndarray:
    """(count,) int64: the number of each thing's group, where each of the (L, 2) links joins two things."""
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
