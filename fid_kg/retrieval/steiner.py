"""The unrooted Prize-Collecting Steiner Tree: the tree with the most prize for its cost.

Goemans and Williamson's moats give a forest, from which the best subtree is cut exactly. That tree, and the
best node alone, are then each improved: extended along shortest paths, joined at least cost, and cut again.
"""

import heapq

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from fid_kg.graph.view import Ints

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_EPSILON = 1e-12


def solve_pcst(edges: ArrayLike, prizes: ArrayLike, costs: ArrayLike) -> tuple[Ints, Ints]:
    """The tree's nodes and edges. `edges` is [edges, 2]; prizes and costs must not be negative."""
    edges = np.ascontiguousarray(edges, np.int64).reshape(-1, 2)
    prizes, costs = np.ascontiguousarray(prizes, np.float64), np.ascontiguousarray(costs, np.float64)
    if len(costs) != len(edges) or (edges.size and not 0 <= edges.min() <= edges.max() < len(prizes)):
        raise ValueError("Each edge needs a cost, and each of its ends a prize.")
    if not all(np.isfinite(values).all() and (values >= 0).all() for values in (prizes, costs)):
        raise ValueError("Prizes and costs must be finite and not negative.")
    if not len(prizes):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    grown = _best_subtree(edges, prizes, costs, _grow_moats(edges, prizes, costs))
    alone = np.arange(len(prizes)) == prizes.argmax(), np.zeros(0, np.int64)
    trees = [_improve(edges, prizes, costs, *tree) for tree in (grown, alone)]
    nodes, kept = max(trees, key=lambda tree: prizes[tree[0]].sum() - costs[tree[1]].sum())
    return np.flatnonzero(nodes), np.sort(kept)


def _improve(edges: Ints, prizes: Floats, costs: Floats, nodes: Flags, kept: Ints) -> tuple[Flags, Ints]:
    """Each forest holds a tree as good as the last, so no step loses anything."""
    paths = _shortest_paths(edges, prizes, costs, nodes)
    nodes, _ = _best_subtree(edges, prizes, costs, np.concatenate([kept, paths]))
    inside = np.flatnonzero(nodes[edges[:, 0]] & nodes[edges[:, 1]])
    spanning = _spanning_forest(edges, inside[np.argsort(costs[inside], kind="stable")], len(prizes))
    return _best_subtree(edges, prizes, costs, spanning)


@njit(cache=True)
def _shortest_paths(edges: Ints, prizes: Floats, costs: Floats, sources: Flags) -> Ints:
    """Dijkstra's forest, until it has reached every prize."""
    starts, incident = incident_edges(edges, np.arange(len(edges)), len(prizes))
    distance, via = np.where(sources, 0.0, np.inf), np.full(len(prizes), -1)
    heap = [(0.0, node) for node in range(len(prizes)) if sources[node]]
    unreached = prizes.sum()
    while heap and unreached > _EPSILON:
        reached, node = heapq.heappop(heap)
        if reached == distance[node]:
            unreached -= prizes[node]
            for edge in incident[starts[node] : starts[node + 1]]:
                other = edges[edge, 0] + edges[edge, 1] - node
                if reached + costs[edge] < distance[other]:
                    distance[other], via[other] = reached + costs[edge], edge
                    heapq.heappush(heap, (distance[other], other))
    return via[via >= 0]


@njit(cache=True)
def incident_edges(edges: Ints, chosen: Ints, num_nodes: int) -> tuple[Ints, Ints]:
    """Node v has the edges `incident[starts[v]:starts[v + 1]]`, of those chosen."""
    starts = np.zeros(num_nodes + 2, np.int64)
    for edge in chosen:
        for side in range(2):
            starts[edges[edge, side] + 2] += 1
    for node in range(num_nodes):
        starts[node + 2] += starts[node + 1]
    incident = np.empty(2 * len(chosen), np.int64)
    for edge in chosen:
        for side in range(2):
            incident[starts[edges[edge, side] + 1]] = edge
            starts[edges[edge, side] + 1] += 1
    return starts, incident


@njit(cache=True)
def _grow_moats(edges: Ints, prizes: Floats, costs: Floats) -> Ints:
    """Clusters widen their moats while they have prize to spend, and merge when moats cover an edge."""
    count = len(prizes)
    starts, incident = incident_edges(edges, np.arange(len(edges)), count)
    cluster, last_member = np.arange(count), np.arange(count)
    next_member, size = np.full(count, -1), np.ones(count, np.int64)
    # Cluster c grows until `ends[c]`. The moats around its node v are `offset[v] + min(now, ends[c])` wide.
    ends, offset, active = prizes.copy(), np.zeros(count), prizes > 0
    num_active, now = active.sum(), 0.0
    forest, num_merged = np.empty(count, np.int64), 0

    def time_covered(edge: int, now: float) -> float:
        speed, slack = 0, costs[edge]
        for side in range(2):
            node = edges[edge, side]
            speed += active[cluster[node]]
            slack -= offset[node] + min(now, ends[cluster[node]])
        apart = cluster[edges[edge, 0]] != cluster[edges[edge, 1]]
        return now + max(slack, 0.0) / speed if speed and apart else np.inf

    # An event is an edge, or `~cluster` for the end of its prize. None is late; an early one is put back.
    events = [(prizes[node], ~node) for node in range(count) if active[node]]
    for edge in range(len(edges)):
        if active[edges[edge, 0]] or active[edges[edge, 1]]:
            events.append((time_covered(edge, now), edge))
    heapq.heapify(events)
    while num_active > 1:
        now, event = heapq.heappop(events)
        if event < 0:
            if active[~event] and ends[~event] <= now:
                active[~event] = False
                num_active -= 1
            elif active[~event]:
                heapq.heappush(events, (ends[~event], event))
            continue
        due = time_covered(event, now)
        if due > now + _EPSILON * (1 + now):
            if due < np.inf:
                heapq.heappush(events, (due, event))
            continue
        forest[num_merged] = event
        num_merged += 1
        large, small = cluster[edges[event, 0]], cluster[edges[event, 1]]
        if size[large] < size[small]:
            large, small = small, large
        woken = -1 if active[large] and active[small] else (small if active[large] else large)
        num_woken = size[woken] if woken >= 0 else 0
        num_active -= woken < 0
        member = woken
        for _ in range(num_woken):
            offset[member] -= now - min(now, ends[woken])
            member = next_member[member]
        ends[large] = now + max(ends[large] - now, 0.0) + max(ends[small] - now, 0.0)
        if woken == large:
            heapq.heappush(events, (ends[large], ~large))
        member = small
        while member >= 0:
            cluster[member] = large
            member = next_member[member]
        next_member[last_member[large]], last_member[large] = small, last_member[small]
        size[large] += size[small]
        active[large], active[small] = True, False
        member = woken
        for _ in range(num_woken):
            for edge in incident[starts[member] : starts[member + 1]]:
                due = time_covered(edge, now)
                if due < np.inf:
                    heapq.heappush(events, (due, edge))
            member = next_member[member]
    return forest[:num_merged].copy()


@njit(cache=True)
def _best_subtree(edges: Ints, prizes: Floats, costs: Floats, forest: Ints) -> tuple[Flags, Ints]:
    count = len(prizes)
    starts, incident = incident_edges(edges, forest, count)
    order, parent, via = np.empty(count, np.int64), np.full(count, -2), np.full(count, -1)
    done = queued = 0
    for root in range(count):
        if parent[root] == -2:
            parent[root], order[queued] = -1, root
            queued += 1
        while done < queued:
            node = order[done]
            done += 1
            for edge in incident[starts[node] : starts[node + 1]]:
                other = edges[edge, 0] + edges[edge, 1] - node
                if parent[other] == -2:
                    parent[other], via[other], order[queued] = node, edge, other
                    queued += 1
    worth = prizes.copy()  # of the best subtree that has the node at its top
    for node in order[::-1]:
        if parent[node] >= 0:
            worth[parent[node]] += max(worth[node] - costs[via[node]], 0.0)
    inside, kept, num_kept = np.zeros(count, np.bool_), np.empty(count, np.int64), 0
    inside[worth.argmax()] = True
    for node in order:
        if parent[node] >= 0 and inside[parent[node]] and worth[node] > costs[via[node]]:
            inside[node], kept[num_kept] = True, via[node]
            num_kept += 1
    return inside, kept[:num_kept]


@njit(cache=True)
def _spanning_forest(edges: Ints, cheapest_first: Ints, num_nodes: int) -> Ints:
    leader, forest, size = np.arange(num_nodes), np.empty(num_nodes, np.int64), 0

    def find(node: int) -> int:
        while leader[node] != node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    for edge in cheapest_first:
        first, second = find(edges[edge, 0]), find(edges[edge, 1])
        if first != second:
            leader[first], forest[size] = second, edge
            size += 1
    return forest[:size].copy()
