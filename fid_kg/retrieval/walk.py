"""Walks from one entity along chains of slots. Their cost is bounded, whatever the graph's hubs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fid_kg.graph.view import GraphView, Ints, Slots

Step = tuple[int, int, int]  # from an entity, along a slot, to an entity
Path = tuple[Step, ...]


class Options(NamedTuple):
    """Each way to make a chain one slot longer."""

    chain: Ints
    slot: Ints
    slots: Slots
    option: Ints  # for each row of `slots`


@dataclass(frozen=True)
class Frontier:
    """Chains of one length, and the entities at which each ends. Rows are sorted by chain."""

    graph: GraphView
    previous: "Frontier | None"
    last_slot: Ints  # for each chain
    shorter: Ints  # for each chain: the chain of `previous` that it continues
    chain: Ints  # for each row
    entity: Ints
    parent: Ints  # the row of `previous` from which the entity was reached

    @classmethod
    def at(cls, graph: GraphView, entity: int) -> "Frontier":
        none = np.array([-1])
        return cls(graph, None, none, none, np.array([0]), np.array([entity]), none)

    @property
    def origin(self) -> int:
        return self.previous.origin if self.previous else int(self.entity[0])

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.chain, minlength=len(self.last_slot))

    @cached_property
    def options(self) -> Options:
        slots = self.graph.slots(self.entity)
        chain = self.chain[slots.source]
        only_leads_back = (slots.slot == self.last_slot[chain] ^ 1) & (slots.size == 1)
        slots, chain = slots.take(~only_leads_back), chain[~only_leads_back]
        num_slots = max(2 * len(self.graph.relation_ids), 1)
        keys, option = np.unique(chain * num_slots + slots.slot, return_inverse=True)
        return Options(keys // num_slots, keys % num_slots, slots, option)

    def advance(self, chosen: Ints, width: int) -> "Frontier":
        """Follow the chosen options. A chain shares `width` entities among those that it leaves from."""
        options = self.options
        chain_of = np.full(len(options.slot), -1)
        chain_of[chosen] = np.arange(len(chosen))
        rows = np.flatnonzero(chain_of[options.option] >= 0)
        slots, chain = options.slots.take(rows), chain_of[options.option[rows]]
        row, entity = self.graph.follow(slots, width // np.bincount(chain)[chain] + 1)
        chain, parent = chain[row], slots.source[row]
        if self.previous is not None:  # never go back along the fact just taken
            reverses = slots.slot[row] == self.last_slot[self.chain[parent]] ^ 1
            onward = ~(reverses & (entity == self.previous.entity[self.parent[parent]]))
            chain, entity, parent = chain[onward], entity[onward], parent[onward]
        _, first = np.unique(chain * self.graph.num_entities + entity, return_index=True)
        slot, shorter = options.slot[chosen], options.chain[chosen]
        return Frontier(self.graph, self, slot, shorter, chain[first], entity[first], parent[first])

    def rows_of(self, chain: int) -> Ints:
        return np.arange(*self.chain.searchsorted([chain, chain + 1]))

    def slots_of(self, chain: int) -> tuple[int, ...]:
        if self.previous is None:
            return ()
        return (*self.previous.slots_of(int(self.shorter[chain])), int(self.last_slot[chain]))

    def paths(self, chain: int, limit: int) -> list[Path]:
        """A path to each end of a chain. Those that share the most facts come first, round trips last."""
        rows, frontier = self.rows_of(chain), self
        entities, keys = [self.entity[rows]], []
        while frontier.previous is not None:
            rows, frontier = frontier.parent[rows], frontier.previous
            entities.append(frontier.entity[rows])
            if frontier.previous is not None:
                keys.append((rows, -np.bincount(rows)[rows]))
        order = np.lexsort([*(key for pair in keys[::-1] for key in pair), entities[0] == entities[-1]])
        slots = self.slots_of(chain)
        walks = np.array(entities[::-1]).T[order[:limit]].tolist()
        return [tuple(zip(walk, slots, walk[1:], strict=False)) for walk in walks]


@dataclass(frozen=True, slots=True)
class Chain:
    """A reading of the question: one chain of a frontier."""

    frontier: Frontier
    index: int
    belief: float  # that this is what the question asks, against the other chains
    score: float  # the same, but low if nothing in the graph fits the question

    @property
    def identity(self) -> tuple[int, ...]:
        """The entity at which it starts, and its slots."""
        return self.frontier.origin, *self.frontier.slots_of(self.index)


def top(values: np.ndarray, count: int) -> Ints:
    """The positions of the largest values, best first; ties keep their order."""
    if not count or len(values) <= 4 * count:
        return np.argsort(-values, kind="stable")[:count]
    near = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return near[np.argsort(-values[near], kind="stable")[:count]]
