"""From scored chains to a subgraph of whole paths that fits the budget."""

import heapq
from collections.abc import Sequence

import numpy as np

from fid_kg.graph.view import GraphView
from fid_kg.records import Edge, Node, Subgraph
from fid_kg.retrieval.seeds import Seed
from fid_kg.retrieval.walk import Chain, Path, Step

Triple = tuple[int, int, int]  # head, relation, tail

_FURTHER_END = 0.4  # what a chain's second end is worth beside its first; later ends are worth less again
_NAMED_END = 0.9
_MAX_MEETINGS = 64


def triple_of(step: Step) -> Triple:
    source, slot, target = step
    return (target, slot >> 1, source) if slot & 1 else (source, slot >> 1, target)


class Evidence:
    """Facts and answer beliefs, gathered a path at a time."""

    def __init__(self, graph: GraphView, seeds: Sequence[Seed], max_facts: int) -> None:
        self.graph, self.seeds, self.max_facts = graph, seeds, max_facts
        self._facts: set[Triple] = set()
        self._paths: list[tuple[float, Path]] = []
        self._beliefs: dict[int, float] = {}

    @property
    def room(self) -> int:
        return self.max_facts - len(self._facts)

    def cost(self, path: Path) -> int:
        return len(set(map(triple_of, path)) - self._facts)

    def add(self, path: Path, score: float, answer: int | None = None) -> None:
        """Keep the whole path if it fits, or else none of it."""
        if self.cost(path) <= self.room:
            self._facts.update(map(triple_of, path))
            self._paths.append((float(score), path))
            answer = path[-1][2] if answer is None else answer
            self._beliefs[answer] = max(self._beliefs.get(answer, 0.0), float(score))

    def add_chains(self, chains: Sequence[Chain], hedge: float = 1.0) -> None:
        """Greedily, by belief for each new fact. A `hedge` below 1 spreads the budget over more chains."""
        waiting: dict[int, list[tuple[Path, float, int]]] = {}
        worth = [chain.belief**hedge for chain in chains]
        taken = [0] * len(chains)
        # Keys start too good, and are made exact when they reach the top. The best chain is always served.
        heap = [(-value if rank else -np.inf, rank) for rank, value in enumerate(worth)]
        heapq.heapify(heap)
        while heap and self.room:
            key, rank = heapq.heappop(heap)
            if rank not in waiting:
                waiting[rank] = self._paths_of(chains[rank])[::-1]
            paths = waiting[rank]
            while paths and (cost := self.cost(paths[-1][0])) > self.room:
                paths.pop()
            if not paths:
                continue
            value = worth[rank] * (_FURTHER_END / taken[rank] ** 0.5 if taken[rank] else 1) / max(cost, 1)
            if value >= -key or key == -np.inf:
                self.add(*paths.pop())
                taken[rank] += 1
                value = worth[rank] * _FURTHER_END / taken[rank] ** 0.5
            heapq.heappush(heap, (-value, rank))

    def _paths_of(self, chain: Chain) -> list[tuple[Path, float, int]]:
        """Paths, scores and answers. Ends next to another seed come first, with the fact that says so."""
        paths = chain.frontier.paths(
            chain.index, self.max_facts if len(self.seeds) < 2 else 8 * self.max_facts
        )
        start = next((seed for seed in self.seeds if seed.entity == paths[0][0][0]), None)
        others = [seed for seed in self.seeds if start and not start.is_choice and not seed.overlaps(start)]
        ends = np.array([path[-1][2] for path in paths])
        joins: dict[int, list[Step]] = {}
        support = np.zeros(len(paths))
        for other in others:
            if other.is_choice:
                support += other.score * (ends == other.entity)
                continue
            for position, slot in _edges_to(self.graph, other.entity, ends):
                step = (other.entity, slot, int(ends[position]))
                if all(other.entity not in (source, target) for source, _, target in paths[position]):
                    joins.setdefault(position, []).append(step)
                    support[position] += other.score
        # An end that the question names is seldom its answer, but "did A direct B?" needs that path kept.
        is_other = np.isin(ends, [other.entity for other in others if not other.is_choice])
        scores = chain.score * (1 - 0.5 * np.minimum(support.max() - support, 1))
        scores[is_other | (ends == paths[0][0][0])] *= _NAMED_END
        found = []
        for position in np.argsort(-support - is_other / 4, kind="stable")[: self.max_facts].tolist():
            joined = (*paths[position], *joins.get(position, ()))
            path = joined if len(joined) <= self.max_facts else paths[position]
            found.append((path, float(scores[position]), int(ends[position])))
        return found

    def subgraph(self) -> Subgraph:
        graph = self.graph
        positions = {seed.entity: position for position, seed in enumerate(self.seeds)}
        num_linked = len(positions)
        edges: dict[Triple, Edge] = {}
        for score, path in sorted(self._paths, key=lambda scored: -scored[0]):
            for triple in map(triple_of, path):
                if triple not in edges:
                    head, tail = (positions.setdefault(end, len(positions)) for end in triple[::2])
                    edges[triple] = Edge(head, graph.relation_labels[triple[1]], tail, round(score, 4))
        nodes = tuple(
            Node(
                graph.entity_id(e), graph.label(e), round(self._beliefs.get(e, 0.0), 4), position < num_linked
            )
            for e, position in positions.items()
        )
        return Subgraph(nodes, tuple(edges.values()))


def _edges_to(graph: GraphView, entity: int, targets: np.ndarray) -> list[tuple[int, int]]:
    """The position of each target that the entity has a fact with, and the slot of one such fact."""
    slots = graph.slots([entity])
    cap = 2048
    row, neighbour = graph.follow(slots, cap)
    _, positions, found = np.intersect1d(targets, neighbour, return_indices=True)
    edges = dict(zip(positions.tolist(), slots.slot[row[found]].tolist(), strict=True))
    if slots.size.max(initial=0) > cap:  # a hub: look from the other side
        for position, target in enumerate(targets[:_MAX_MEETINGS].tolist()):
            if position not in edges and (between := graph.slots_between(target, entity)):
                edges[position] = between[0] ^ 1
    return list(edges.items())
