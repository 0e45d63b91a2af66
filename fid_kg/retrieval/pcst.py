"""G-Retriever's retrieval (He et al., 2024): prizes for what is like the question, joined by a tree."""

import heapq

import numpy as np
from numba import njit

from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.graph.view import Ints
from fid_kg.retrieval.steiner import Floats, incident_edges, solve_pcst
from fid_kg.retrieval.walk import top

_NEXT_TIER = 0.99
_BELOW_BEST_PRIZE = 0.995
_PER_STEP = 0.6  # what is left of a prize one fact away


def node_prizes(similarity: np.ndarray, count: int) -> Floats:
    prizes, count = np.zeros(len(similarity)), min(count, len(similarity))
    prizes[top(similarity, count)] = np.arange(count, 0, -1)
    return prizes


def relation_prizes(similarity: np.ndarray, relations: Ints, count: int) -> Floats:
    """Each edge's prize. Equally similar edges form a tier, and share its prize."""
    sizes = np.bincount(relations, minlength=len(similarity))
    tiers = np.unique(similarity[sizes > 0])[::-1][:count]
    prizes, limit = np.zeros(len(similarity)), float(len(tiers))
    for rank, value in enumerate(tiers):
        members = similarity == value
        prizes[members] = prize = min((len(tiers) - rank) / sizes[members].sum(), limit)
        limit = prize * _NEXT_TIER
    return prizes[relations]


def steiner_instance(
    edges: Ints, on_nodes: Floats, on_edges: Floats, edge_cost: float
) -> tuple[Ints, Floats, Floats, Ints]:
    """Edges, prizes and costs for the solver, and the fact behind each of its edges.

    A fact that is worth more than it costs becomes a node, joined to both ends for nothing.
    """
    if on_edges.any():
        edge_cost = min(edge_cost, _BELOW_BEST_PRIZE * on_edges.max())
    plain, paying = np.flatnonzero(on_edges <= edge_cost), np.flatnonzero(on_edges > edge_cost)
    virtual = len(on_nodes) + np.arange(len(paying))
    halves = [np.column_stack([edges[paying, side], virtual]) for side in (0, 1)]
    return (
        np.concatenate([edges[plain], *halves]),
        np.concatenate([on_nodes, on_edges[paying] - edge_cost]),
        np.concatenate([edge_cost - on_edges[plain], np.zeros(2 * len(paying))]),
        np.concatenate([plain, paying, paying]),
    )


def retrieve_tree(
    edges: Ints,
    relations: Ints,
    node_similarity: np.ndarray,
    relation_similarity: np.ndarray,
    config: RetrievalConfig,
) -> tuple[Ints, Ints, Floats]:
    """At most `max_facts` connected edges, best first: each one's position, outer end and worth (0 to 1)."""
    on_nodes = node_prizes(node_similarity, config.prized_nodes)
    on_edges = relation_prizes(relation_similarity, relations, config.prized_relations)
    *instance, fact_of = steiner_instance(edges, on_nodes, on_edges, config.edge_cost)
    nodes, kept = solve_pcst(*instance)
    # The last edges lead to the virtual nodes in order. A tree may be one such node alone.
    virtual = nodes[nodes >= len(on_nodes)] - len(instance[1])
    chosen = np.union1d(fact_of[kept], fact_of[virtual])
    if not len(chosen):
        return chosen, chosen, np.zeros(0)
    ends = edges[chosen].ravel()
    root = ends[on_nodes[ends].argmax()]
    # Shared among a large tier, a prize no longer says how well the relation fits; its rank does.
    tiers = np.unique(on_edges[chosen])
    fit = tiers.searchsorted(on_edges) * (max(config.prized_nodes, 1) / len(tiers))
    order, outer, worth = _best_first(edges, chosen, on_nodes, fit, root, config.max_facts)
    return order, outer, np.minimum.accumulate(worth) / max(worth[0], 1e-9)


@njit(cache=True)
def _best_first(
    edges: Ints, chosen: Ints, on_nodes: Floats, on_edges: Floats, root: int, limit: int
) -> tuple[Ints, Ints, Floats]:
    """Grow from the root toward the nearest prizes, so that every prefix of the order is connected."""
    starts, incident = incident_edges(edges, chosen, len(on_nodes))
    inner, depth = np.full(len(edges), -1), np.full(len(on_nodes), -1)
    depth[root] = 0
    queue, outward = [root], [chosen[0]][:0]
    for node in queue:
        for edge in incident[starts[node] : starts[node + 1]]:
            if inner[edge] < 0:
                inner[edge] = node
                outward.append(edge)
                other = edges[edge, 0] + edges[edge, 1] - node
                if depth[other] < 0:
                    depth[other] = depth[node] + 1
                    queue.append(other)
    worth, beyond = np.zeros(len(edges)), np.zeros(len(on_nodes))
    for edge in outward[::-1]:
        node = inner[edge]
        other = edges[edge, 0] + edges[edge, 1] - node
        gain = on_edges[edge] + (on_nodes[other] if depth[other] > depth[node] else 0.0)
        worth[edge] = max(
            gain * _PER_STEP ** depth[node], beyond[other] if depth[other] > depth[node] else 0.0
        )
        beyond[node] = max(beyond[node], worth[edge])

    size = min(limit, len(chosen))
    order, outer = np.empty(size, np.int64), np.empty(size, np.int64)
    heap, node = [(0.0, chosen[0])][:0], root
    for position in range(size):
        for edge in incident[starts[node] : starts[node + 1]]:
            if inner[edge] == node:
                inner[edge] = ~node
                heapq.heappush(heap, (-worth[edge], edge))
        edge = heapq.heappop(heap)[1]
        node = edges[edge, 0] + edges[edge, 1] - ~inner[edge]
        order[position], outer[position] = edge, node
    return order, outer, worth[order]
