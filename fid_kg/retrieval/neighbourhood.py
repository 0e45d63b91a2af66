"""The facts within a few hops of some entities, up to a limit."""

from typing import NamedTuple

import numpy as np

from fid_kg.graph.view import GraphView, Ints


class Neighbourhood(NamedTuple):
    """Each fact once, nearest first, in the direction in which it was reached."""

    source: Ints
    slot: Ints
    target: Ints
    hop: Ints


def neighbourhood(graph: GraphView, starts: Ints, hops: int, limit: int) -> Neighbourhood:
    """Slots take turns, so that the limit cuts the largest of them and no relation is crowded out."""
    frontier, expanded = starts, np.zeros(0, np.int64)
    columns: list[tuple[Ints, ...]] = []
    for hop in range(hops):
        slots = graph.slots(frontier)
        taken = sum(len(column[0]) for column in columns)
        # Twice the limit, since a fact may be met from both of its ends.
        row, target = graph.follow(slots, _fair_share(slots.size, 2 * limit))
        source, slot = frontier[slots.source[row]], slots.slot[row]
        order = np.argsort(np.arange(len(row)) - row.searchsorted(row), kind="stable")
        is_new = ~np.isin(target, expanded) & ~((slot & 1 == 1) & np.isin(target, frontier))
        order = order[is_new[order]][: limit - taken]
        columns.append((source[order], slot[order], target[order], np.full(len(order), hop)))
        if taken + len(order) == limit:
            break
        expanded = np.concatenate([expanded, frontier])
        frontier = np.setdiff1d(target[order], expanded)
    return Neighbourhood(*map(np.concatenate, zip(*columns, strict=True)))


def _fair_share(sizes: Ints, total: int) -> int:
    """The smallest cap under which the slots still give `total` facts, or all that they have."""
    sizes = np.sort(sizes)
    smaller, remaining = np.cumsum(sizes) - sizes, np.arange(len(sizes), 0, -1)
    first = np.searchsorted(smaller + sizes * remaining, total)
    return total if first == len(sizes) else int(-(-(total - smaller[first]) // remaining[first]))
