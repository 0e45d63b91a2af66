"""The entities whose labels are nearest to a question."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fid_kg.graph.view import GraphView, Ints
from fid_kg.models.embedder import TextEmbedder, Vectors
from fid_kg.progress import track
from fid_kg.retrieval.cache import cached_vectors
from fid_kg.retrieval.walk import top
from fid_kg.retrieval.wording import content_words

MAX_SEARCHED = 50_000  # the most prominent entities; the others are reached by their names and their facts
_FEW = 256  # labels; among more than this, only a shortlist goes through the model
_SHORTLIST = 8
_CHUNK = 2048


class NodeSearch:
    """`key` names the graph in the cache on disk; a graph without one is never stored."""

    def __init__(self, graph: GraphView, embedder: TextEmbedder, key: str | None = None) -> None:
        self._graph, self._embedder, self._key = graph, embedder, key
        self._count = min(graph.num_entities, MAX_SEARCHED)

    def similarity(self, entities: Ints, text: str) -> np.ndarray:
        """Cosines from the table. Of the entities beyond it, a shortlist of the first is embedded now."""
        question = self._embedder.embed([text])[0]
        in_table = entities < self._count
        similarity = np.full(len(entities), -1, np.float32)
        similarity[in_table] = self.table[entities[in_table]] @ question
        beyond = np.flatnonzero(~in_table)[:_FEW]
        if len(beyond) > _SHORTLIST:
            sketches = self._embedder.sketch(self._labels(entities[beyond]))
            beyond = beyond[top(sketches @ self._sketch(text), _SHORTLIST)]
        similarity[beyond] = self._embed(entities[beyond]) @ question
        return similarity

    def nearest(self, text: str, count: int) -> tuple[Ints, np.ndarray]:
        """Entities and their cosines. Only a shortlist, found by its words, goes through the model."""
        candidates = np.arange(self._count)
        if self._count > _FEW:
            candidates = top(self._sketches @ self._sketch(text), max(count, _SHORTLIST))
        similarity = self._embed(candidates) @ self._embedder.embed([text])[0]
        best = top(similarity, count)
        return candidates[best], similarity[best]

    def _sketch(self, text: str) -> Vectors:
        return self._embedder.sketch([" ".join(content_words(text))])[0]

    def _labels(self, entities: Ints) -> list[str]:
        return [self._graph.label(entity) for entity in entities.tolist()]

    def _embed(self, entities: Ints) -> Vectors:
        return self._embedder.embed(self._labels(entities))

    @cached_property
    def table(self) -> Vectors:
        return self._stored("labels", self._embed_all)

    @cached_property
    def _sketches(self) -> Vectors:
        return self._stored("sketches", lambda: self._embedder.sketch(self._labels(np.arange(self._count))))

    def _stored(self, kind: str, compute: Callable[[], Vectors]) -> Vectors:
        if self._key is None or self._count < _CHUNK:
            return compute()
        return cached_vectors(self._embedder, [kind, self._key, self._count], compute)

    def _embed_all(self) -> Vectors:
        chunks = np.array_split(np.arange(self._count), self._count // _CHUNK + 1)
        shown = track(chunks, "Embedding labels, once for this graph", len(chunks)) if chunks[1:] else chunks
        return np.concatenate([self._embed(chunk) for chunk in shown])
