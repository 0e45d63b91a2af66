"""The one way to read a graph.

Entities are numbered by falling degree, then by id. A *slot* is a relation with a direction: `2 * relation`
leads from head to tail and `2 * relation + 1` leads back. Each entity's edges are sorted by slot and then by
neighbour, so the first neighbours in a slot are its most prominent, whatever the order of the user's file.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fid_kg.graph import layout
from fid_kg.graph.store import GraphStore
from fid_kg.graph.strings import tidy_text

Ints = NDArray[np.int64]


class Slots(NamedTuple):
    """One row for each slot of each entity asked for."""

    source: Ints  # position in the entities asked for
    slot: Ints
    size: Ints  # how many neighbours it holds
    handle: Ints  # opaque; `GraphView.follow` reads it

    def take(self, rows: NDArray) -> "Slots":
        return Slots(*(column[rows] for column in self))


@dataclass(frozen=True)
class GraphView:
    _store: GraphStore

    @property
    def num_entities(self) -> int:
        return len(self._store.entity_ids)

    @property
    def num_facts(self) -> int:
        return len(self._store.neighbours) // 2

    @property
    def relation_ids(self) -> Sequence[str]:
        return self._store.relation_ids

    @property
    def relation_labels(self) -> Sequence[str]:
        return self._store.relation_labels

    @property
    def relation_aliases(self) -> Sequence[Sequence[str]]:
        return self._store.relation_aliases

    def find(self, entity_id: str) -> int | None:
        """The number of the entity that has this id in the user's file."""
        entity = self._store.find(entity_id)
        if entity is None and (tidied := tidy_text(entity_id)) != entity_id:
            return self._store.find(tidied)
        return entity

    def entity_id(self, entity: int) -> str:
        return self._store.entity_ids[entity]

    def label(self, entity: int) -> str:
        return self._store.labels[entity]

    def description(self, entity: int) -> str:
        return self._store.descriptions[entity]

    def datatype(self, entity: int) -> str | None:
        """The IRI of a literal's datatype, whose label is its value. None for any other entity."""
        code = self._store.datatypes[entity]
        return None if code < 0 else self._store.datatype_names[code]

    def facts(self) -> tuple[Ints, Ints, Ints]:
        """The head, relation and tail of every fact."""
        slots = self.slots(np.arange(self.num_entities))
        slots = slots.take(slots.slot % 2 == 0)
        row, tails = self.follow(slots)
        return slots.source[row], slots.slot[row] // 2, tails

    def with_facts(self, facts: Ints) -> "GraphView":
        """The same entities and relations, numbered alike, with these [facts, 3] in place of its own."""
        heads, relations, tails = facts.astype(np.int32).T
        arrays: dict = layout.adjacency((heads, relations, tails), self.num_entities, len(self.relation_ids))
        return replace(self, _store=replace(self._store, **arrays))

    def neighbours(self, entities: ArrayLike, slots: ArrayLike) -> tuple[Ints, Ints]:
        """Follow one slot from each entity: each edge's position in `entities`, and its far end."""
        store, entities = self._store, np.asarray(entities, np.int64)
        low, end = store.entity_starts[entities], store.entity_starts[entities + 1]
        wanted, high, last = np.broadcast_to(slots, entities.shape), end, len(store.slot_ids) - 1
        while (is_open := low < high).any():  # a binary search in every entity's slots at once
            middle = (low + high) // 2
            is_later = is_open & (store.slot_ids[middle.clip(max=last)] < wanted)
            low, high = (
                np.where(is_later, middle + 1, low),
                np.where(is_later, high, np.minimum(middle, high)),
            )
        found = np.flatnonzero(low < end)
        found = found[store.slot_ids[low[found]] == wanted[found]]
        starts = store.slot_starts[low[found]]
        row, position = _ranges(starts, store.slot_starts[low[found] + 1] - starts)
        return found[row], store.neighbours[position].astype(np.int64)

    def is_protected(self, entities: ArrayLike, slots: ArrayLike) -> NDArray[np.bool_]:
        """For each entity, whether the privacy policy forbids following or predicting its slot."""
        return np.zeros(np.shape(entities), bool)

    def protected_targets(self, slot: int) -> Ints:
        """The entities that must not be predicted as this slot's far end, from any entity."""
        return np.zeros(0, np.int64)

    def degree(self, entities: ArrayLike) -> Ints:
        store, entities = self._store, np.asarray(entities, np.int64)
        return (
            store.slot_starts[store.entity_starts[entities + 1]]
            - store.slot_starts[store.entity_starts[entities]]
        )

    def slots(self, entities: ArrayLike) -> Slots:
        """What can be followed from each entity. Its cost does not grow with a hub's degree."""
        store, entities = self._store, np.asarray(entities, np.int64)
        first = store.entity_starts[entities]
        source, handle = _ranges(first, store.entity_starts[entities + 1] - first)
        size = store.slot_starts[handle + 1] - store.slot_starts[handle]
        return Slots(source, store.slot_ids[handle].astype(np.int64), size, handle)

    def follow(self, slots: Slots, cap: ArrayLike | None = None) -> tuple[Ints, Ints]:
        """The row of `slots` and the neighbour for each edge, keeping the `cap` most prominent in a slot."""
        size = slots.size if cap is None else np.minimum(slots.size, cap)
        row, position = _ranges(self._store.slot_starts[slots.handle], size)
        return row, self._store.neighbours[position].astype(np.int64)

    def slots_between(self, source: int, target: int) -> list[int]:
        """The slots that lead from one entity to the other, by binary search."""
        store = self._store
        found = []
        for handle in range(store.entity_starts[source], store.entity_starts[source + 1]):
            neighbours = store.neighbours[store.slot_starts[handle] : store.slot_starts[handle + 1]]
            position = neighbours.searchsorted(np.int32(target))
            if position < len(neighbours) and neighbours[position] == target:
                found.append(int(store.slot_ids[handle]))
        return found


def _ranges(starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Concatenate `range(start, start + size)` for each pair; also say which pair each value came from."""
    owner = np.repeat(np.arange(len(starts)), sizes)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(sizes) + sizes)[owner]
