"""Wheeler and Ikeuchi's field of matches (section 3): from likelihoods to cliques, the likeliest first.

A site matches one observed feature to one model feature. Sites of one observation contradict each other (N-); the
caller says which sites support each other (N+).
"""

from typing import NamedTuple

import numpy as np

from partpose.services.jit import kernel
from partpose.services.matching.hcf import highest_confidence_first, neighbour_lists

BACKGROUND_PRIOR = 0.3  # P(B)
SUPPORT, CONTRADICTION = 0, 1
POTENTIALS = np.array([[[40.0, 0.0], [0.0, -60.0]], [[0.0, -10.0], [-10.0, 60.0]]])  # [kind, label, label], theirs
CLIQUES_PER_SITE = 24  # bounds the triples of a part with many like features


class Sites(NamedTuple):
    observed: np.ndarray  # (N,) int64, ascending
    features: np.ndarray  # (N,) int64
    energies: np.ndarray  # (N,) on less off: likelihood and 1-clique potential together


class Cliques(NamedTuple):
    members: np.ndarray  # (C, 3) int64 sites, padded with -1; triples, pairs, then single sites, each by energy
    on: np.ndarray  # (N,) the labels that HCF gave


def make_sites(likelihoods: np.ndarray, priors: np.ndarray, background: np.ndarray | float, most: int) -> Sites:
    """Sites from (observed, features) P(R|M), (features,) P(M) in any scale and P(R|B), per observation or for all.

    Matches of probability zero are dropped, and an observation keeps its `most` likeliest.
    """
    priors = priors * (1 - BACKGROUND_PRIOR) / max(priors.sum(), 1e-300)
    joint = likelihoods * priors
    kept = joint > 0
    if joint.shape[1] > most:
        kept &= joint >= np.partition(joint, -most, axis=1)[:, -most, None]
    observed, features = np.nonzero(kept)
    on, prior = joint[observed, features], priors[features]
    total = joint.sum(axis=1) + background * BACKGROUND_PRIOR
    off = np.maximum(total[observed] - on, 1e-300) / (1 - prior)  # equation 4
    return Sites(observed.astype(np.int64), features.astype(np.int64), np.log(off * (1 - prior)) - np.log(on))


def find_cliques(sites: Sites, supports: np.ndarray) -> Cliques:
    """Label the field, given its (E, 2) supporting pairs, and list the consistent cliques among the sites left on."""
    supports = np.ascontiguousarray(supports, np.int64).reshape(-1, 2)
    pairs = np.concatenate([supports, _contradictions(sites.observed)])
    kinds = np.where(np.arange(len(pairs)) < len(supports), SUPPORT, CONTRADICTION)
    on, _ = highest_confidence_first(sites.energies, pairs, kinds, POTENTIALS)
    supports = np.sort(supports[on[supports].all(axis=1)], axis=1)
    singles = np.flatnonzero(on)[:, None]
    groups = [_triples(sites.energies, supports), supports, singles]
    members = np.full((sum(map(len, groups)), 3), -1, np.int64)
    at = 0
    for group in groups:  # the potentials within a clique outweigh its likelihoods, so larger ones come first
        members[at : at + len(group), : group.shape[1]] = group[np.argsort(sites.energies[group].sum(1), kind="stable")]
        at += len(group)
    return Cliques(members, on)


@kernel
def _contradictions(observed: np.ndarray) -> np.ndarray:
    """(E, 2) all pairs of sites that claim one observation."""
    pairs = [(0, 0)]
    for a in range(len(observed)):
        b = a + 1
        while b < len(observed) and observed[b] == observed[a]:
            pairs.append((a, b))
            b += 1
    return np.array(pairs)[1:]


@kernel
def _triples(energies: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """(T, 3) the triangles of the support graph, each once."""
    starts, neighbours, _ = neighbour_lists(len(energies), supports)
    beside = np.full(len(energies), -1, np.int64)
    triples = [(0, 0, 0)]
    for a in range(len(energies)):
        for i in range(starts[a], starts[a + 1]):
            beside[neighbours[i]] = a
        limit = len(triples) + CLIQUES_PER_SITE
        for i in range(starts[a], starts[a + 1]):
            b = neighbours[i]
            if b > a:
                for j in range(starts[b], starts[b + 1]):
                    if neighbours[j] > b and beside[neighbours[j]] == a and len(triples) < limit:
                        triples.append((a, b, neighbours[j]))
    return np.array(triples)[1:]
