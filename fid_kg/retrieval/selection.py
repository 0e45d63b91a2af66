"""From scored chains to a subgraph of whole paths that fits the budget."""

import heapq
from collections.abc import Sequence

import numpy as np

from fid_kg.graph.view import GraphView
from fid_kg.records import Edge, Node, Subgraph
from fid_kg.retrieval.predicted import Guess
from fid_kg.retrieval.seeds import Seed
from fid_kg.retrieval.walk import Chain, Path, Step

Triple = tuple[int, int, int]  # head, relation, tail

_FURTHER_END = 0.4  # what a chain's second end is worth beside its first; later ends are worth less again
_NAMED_END = 0.9
_MAX_BESIDE, _MAX_SEARCHES = 1024, 32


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
        self._probabilities: dict[Triple, float] = {}
        self._beside: dict[int, tuple[dict[int, int], bool]] = {}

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

    def add_guess(self, guess: Guess, score: float) -> None:
        self._probabilities |= {triple_of(step): probability for step, probability in guess.predicted.items()}
        self.add(guess.path, score)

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
            for position, path in enumerate(paths):
                slot = self._slot_between(other.entity, path[-1][2], position < _MAX_SEARCHES)
                if slot is not None and all(other.entity not in step[::2] for step in path):
                    joins.setdefault(position, []).append((other.entity, slot, path[-1][2]))
                    support[position] += other.score
        # An end that the question names is seldom its answer, but "did A direct B?" needs that path kept.
        named = {other.entity for other in others if not other.is_choice}
        is_other = np.array([path[-1][2] in named for path in paths])
        scores = chain.score * (1 - 0.5 * np.minimum(support.max() - support, 1))
        scores[is_other | (ends == paths[0][0][0])] *= _NAMED_END
        found = []
        for position in np.argsort(-support - is_other / 4, kind="stable")[: self.max_facts].tolist():
            joined = (*paths[position], *joins.get(position, ()))
            path = joined if len(joined) <= self.max_facts else paths[position]
            found.append((path, float(scores[position]), int(ends[position])))
        return found

    def _slot_between(self, seed: int, target: int, search: bool) -> int | None:
        """A hub's lesser neighbours are not listed, and are found only with `search`, from their side."""
        if seed not in self._beside:
            slots = self.graph.slots([seed])
            row, neighbour = self.graph.follow(slots, _MAX_BESIDE)
            listed = dict(zip(neighbour.tolist(), slots.slot[row].tolist(), strict=True))
            self._beside[seed] = listed, len(row) < slots.size.sum()
        listed, is_hub = self._beside[seed]
        if target in listed or not (is_hub and search):
            return listed.get(target)
        return next((slot ^ 1 for slot in self.graph.slots_between(target, seed)), None)

    def subgraph(self) -> Subgraph:
        graph = self.graph
        positions = {seed.entity: position for position, seed in enumerate(self.seeds)}
        num_linked = len(positions)
        edges: dict[Triple, Edge] = {}
        for score, path in sorted(self._paths, key=lambda scored: -scored[0]):
            for triple in map(triple_of, path):
                if triple not in edges:
                    head, tail = (positions.setdefault(end, len(positions)) for end in triple[::2])
                    relation, probability = graph.relation_labels[triple[1]], self._probabilities.get(triple)
                    edges[triple] = Edge(head, relation, tail, round(score, 4), probability)
        nodes = tuple(
            Node(
                graph.entity_id(e), graph.label(e), round(self._beliefs.get(e, 0.0), 4), position < num_linked
            )
            for e, position in positions.items()
        )
        return Subgraph(nodes, tuple(edges.values()))
