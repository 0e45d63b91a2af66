"""Look-ups of one slot for a set of entities, each by the route that suits the set's size."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from fid_kg.graph.layout import joined_ranges
from fid_kg.graph.view import GraphView

Entities = NDArray[np.integer]  # sorted and distinct
Flags = NDArray[np.bool_]

NOTHING: Entities = np.zeros(0, np.int32)
_FEW = 24  # up to here a Python loop beats NumPy's cost per call


class Runs:
    """For each entity that holds a slot, where its neighbours lie. Counting them costs nothing."""

    __slots__ = ("_neighbours", "_starts", "rows", "sizes", "total")

    def __init__(self, neighbours: Entities, rows: NDArray, starts: NDArray, ends: NDArray) -> None:
        self._neighbours, self._starts = neighbours, starts
        self.rows = rows  # positions among the entities asked for
        self.sizes = ends - starts
        self.total = int(self.sizes.sum())

    def first_ends(self) -> NDArray:
        return self._neighbours[self._starts]

    def ends(self) -> NDArray:
        if self.total == len(self.sizes):
            return self.first_ends()
        if len(self.sizes) <= _FEW:
            spans = zip(self._starts.tolist(), self.sizes.tolist(), strict=True)
            return np.concatenate([self._neighbours[start : start + size] for start, size in spans])
        return self._neighbours[joined_ranges(self._starts, self.sizes)]

    def owners(self) -> NDArray:
        """For each of `ends`, the position of the entity that it was reached from."""
        return self.rows.repeat(self.sizes)


class Edges:
    def __init__(self, graph: GraphView) -> None:
        self._graph = graph
        self._store = store = graph._store
        self.num_entities = graph.num_entities
        # A memory view gives Python integers several times faster than its array.
        self._entity_starts, self._slot_starts = store.entity_starts.data, store.slot_starts.data
        self._slot_ids = store.slot_ids.data

    def targets(self, entity: int, slot: int) -> Entities:
        """One entity's neighbours, without a copy."""
        handle = self._handle(entity, slot)
        if handle < 0:
            return NOTHING
        return self._store.neighbours[self._slot_starts[handle] : self._slot_starts[handle + 1]]

    def reach(self, entities: Entities, slot: int, budget: float) -> Entities | int:
        """Where the slot leads from any of the entities, or how many edges that takes if over the budget."""
        if len(entities) > _FEW:
            runs = self.runs(entities, slot)
            return self.distinct(runs.ends()) if runs.total <= budget else runs.total
        parts = [ends for entity in entities.tolist() if len(ends := self.targets(entity, slot))]
        if (total := sum(map(len, parts))) > budget:
            return total
        return self.distinct(np.concatenate(parts)) if len(parts) > 1 else parts[0] if parts else NOTHING

    def runs(self, entities: Entities, slot: int) -> Runs:
        store = self._store
        if len(entities) <= _FEW:
            handles = np.array([self._handle(entity, slot) for entity in entities.tolist()], np.int64)
            rows = (handles >= 0).nonzero()[0]
            handles = handles[rows]
        elif len(entities) * 12 < self.num_entities:
            first = store.entity_starts[entities]
            counts = store.entity_starts[entities + 1] - first
            handles = joined_ranges(first, counts)
            hits = (store.slot_ids[handles] == slot).nonzero()[0]
            rows, handles = counts.cumsum().searchsorted(hits, "right"), handles[hits]
        else:
            holders, _, _, handles = self._graph.slots_of(slot)
            position: np.ndarray = np.full(self.num_entities, -1, np.int32)
            position[entities] = np.arange(len(entities), dtype=np.int32)
            rows = position[holders]
            rows, handles = rows[rows >= 0], handles[rows >= 0]
        return Runs(store.neighbours, rows, store.slot_starts[handles], store.slot_starts[handles + 1])

    def holders(self, slot: int) -> Entities:
        return self._graph.slots_of(slot).source

    def distinct(self, entities: NDArray) -> Entities:
        if len(entities) < 2:
            return entities
        if len(entities) * 8 > self.num_entities > 1000:
            return self._flags(entities).nonzero()[0]
        entities = entities.copy()
        entities.sort()
        is_new = np.empty(len(entities), bool)
        is_new[0] = True
        np.not_equal(entities[1:], entities[:-1], out=is_new[1:])
        return entities[is_new]

    def among(self, entities: NDArray, members: Entities) -> Flags:
        """Which entities are members. A few are looked up among a hub's neighbours without reading them."""
        if not len(members):
            return np.zeros(len(entities), bool)
        if len(entities) > 200 and len(entities) * 20 > len(members) + self.num_entities // 30:
            return self._flags(members)[entities]
        places = members.searchsorted(entities.astype(members.dtype, copy=False))
        return members.take(places, mode="clip") == entities

    def _flags(self, entities: NDArray) -> Flags:
        flags = np.zeros(self.num_entities, bool)
        flags[entities] = True
        return flags

    def _handle(self, entity: int, slot: int) -> int:
        end = self._entity_starts[entity + 1]
        handle = bisect_left(self._slot_ids, slot, self._entity_starts[entity], end)
        return handle if handle < end and self._slot_ids[handle] == slot else -1
