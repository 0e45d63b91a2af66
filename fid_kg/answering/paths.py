"""Whether a path in the graph answers the question.

Retrieval always returns its best paths, however poor. Here each word of the question must be accounted for,
by an entity's name or by a relation on the path. Words that are left over add up to a doubt. The weights
were set on development questions with `benchmarks.abstention`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from entity_linking.normalise import key_of, words_of
from fid_kg.answering.words import JOINTS, RANKING, Vocabulary, Word, neighbours, spelled
from fid_kg.models.embedder import TextEmbedder
from fid_kg.models.grounding import ground
from fid_kg.records import Entity, Example, Fact, Node, Subgraph
from fid_kg.retrieval.linking import QuestionLinker
from fid_kg.retrieval.relations import RelationNames, word_vectors
from fid_kg.retrieval.wording import read_wording, stem

_CANDIDATES = 6
# A candidate's least share of the best one's score, without and with a plainly named path.
_NEAR_BEST, _FAR_FROM_BEST = 0.6, 0.3
_UNLIKE, _LIKE = 0.2, 0.42  # the likeness at which a word begins to be, and is wholly, accounted for
_NAMES_A_RELATION = 0.7
_DETOUR = 0.3  # a step that no word is as like as this was not asked for
_SURE_LINK, _CLEAR_LINK = 0.6, 0.9
_MANY_ENTITIES = 1000  # among more, any everyday word is part of some name
_MANY_RELATIONS = 50  # among more, any word names one by chance


@dataclass(frozen=True)
class GraphSupport:
    node: Node  # where the path ends
    path: tuple[Fact, ...]
    answers: tuple[str, ...]  # the node's label and its peers'
    doubt: float  # from 1 on, the path does not answer the question
    named: float  # 0 to 1: how plainly the question names the path's relations
    leftover: tuple[Word, ...]  # the words that it does not account for
    is_exact: bool  # the question spells out a name of the entity at which it starts

    @property
    def holds(self) -> bool:
        return self.doubt < 1

    @property
    def is_plain(self) -> bool:
        return self.holds and self.named >= _LIKE


class PathCheck:
    def __init__(
        self,
        linker: QuestionLinker,
        names: RelationNames,
        embedder: TextEmbedder,
        vocabulary: Vocabulary,
        *,
        is_trained: bool = False,
    ) -> None:
        """A trained retriever knows wordings that are unlike the relations' names, so it is doubted less."""
        graph = linker.index.graph
        self._graph, self._linker, self._names, self._vocabulary = graph, linker, names, vocabulary
        self._embedder, self._caution = embedder, 0.7 if is_trained else 1.0
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, label in enumerate(graph.relation_labels):
            self._rows[label].append(row)

    def check(self, example: Example, words: Sequence[Word]) -> tuple[GraphSupport | None, set[Word]]:
        """The best path, and the words that name a relation or the subject of the whole graph."""
        likeness = self._likeness(example)
        telling = [word for word in words if not word.is_small and word.key in likeness]
        generic = self._generic(telling)
        naming = {word for word in telling if likeness[word.key].max() >= _NAMES_A_RELATION}
        relational = generic | naming if len(self._rows) <= _MANY_RELATIONS else set()
        return self._best(example, words, likeness, generic), relational

    def _best(
        self, example: Example, words: Sequence[Word], likeness: dict[str, np.ndarray], generic: set[Word]
    ) -> GraphSupport | None:
        """Of retrieval's likeliest answers, the first whose path holds."""
        nodes = _candidates(example.subgraph)
        rejected: list[GraphSupport] = []
        for node in nodes:
            if node.score < _FAR_FROM_BEST * nodes[0].score or len(rejected) == _CANDIDATES:
                break
            if any(node.label in support.answers for support in rejected):
                continue
            answers, path, _ = ground(node.label, example)
            if not path or not example.entities:
                continue
            weighed = self._weigh(example, words, path, likeness, generic, len(answers) > 1)
            support = GraphSupport(node, path, answers, *weighed)
            if support.is_plain or (support.holds and node.score >= _NEAR_BEST * nodes[0].score):
                return support
            rejected.append(support)
        return None

    def _likeness(self, example: Example) -> dict[str, np.ndarray]:
        """For each word, how like it is to each relation."""
        entity = example.entities[0] if example.entities else Entity("", "")
        wording = read_wording(example.question, entity.start, entity.end)
        if not wording.words:
            return {}
        by_phrase = self._names.likeness(wording)
        # A phrase speaks for its words only as far as it does better than the best of them alone.
        alone = by_phrase[:, wording.members.sum(0) == 1]
        likeness = {}
        for number, (word, member) in enumerate(zip(wording.words, wording.members > 0, strict=True)):
            phrases = by_phrase[:, member]
            parts = np.stack([alone[:, inside > 0].max(1) for inside in wording.members.T[member]], 1)
            likeness[key_of(word)] = np.maximum(alone[:, number], (phrases * (phrases > parts)).max(1))
        return likeness

    def _weigh(
        self,
        example: Example,
        words: Sequence[Word],
        path: Sequence[Fact],
        likeness: dict[str, np.ndarray],
        generic: set[Word],
        has_peers: bool,
    ) -> tuple[float, float, tuple[Word, ...], bool]:
        vocabulary = self._vocabulary
        labels = {name for fact in path for name in (fact.head, fact.tail)}
        entities, rows = self._involved(example, labels)
        rows += [row for fact in path for row in self._rows[fact.relation]]
        spelt = {stem(word) for label in labels for word in words_of(label)}
        rest = [word for word in words if not word.is_in(entities)]
        fit = {w: float(likeness[w.key][rows].max()) for w in rest if w.key in likeness}
        asking = [word for word in fit if word not in generic and word.key != "who"]
        named = max((fit[word] for word in asking), default=0.0)
        is_named = named >= _LIKE
        heeds_rivals = not is_named or len(self._rows) <= _MANY_RELATIONS
        beside = self._beside_unclear_names(words, entities)

        beside_names = {after for word, after in pairwise(words) if word.is_in(entities)}  # "Sniper 2"
        doubts = {}
        for word in rest:
            if word.stem in spelt or (word.is_small and not vocabulary.is_name(word)):
                continue
            like, best = fit.get(word, 0.0), float(likeness[word.key].max()) if word in fit else 0.0
            unlike = float(np.clip((_LIKE - like) / (_LIKE - _UNLIKE), 0, 1))
            if vocabulary.is_name(word):
                is_count = len(word.key) == 1 and word.key.isdigit() and word not in beside_names
                doubts[word] = 2.0 * (not is_count and like < _NAMES_A_RELATION - 0.2 * (not word.is_capital))
            elif best >= _NAMES_A_RELATION and like < min(best - 0.35, 0.55) and heeds_rivals:
                doubts[word] = 1.0  # it asks for another relation
            elif word.key in RANKING and like < _NAMES_A_RELATION:
                doubts[word] = 1.0 if has_peers else 0.3  # a path cannot tell which of many comes first
            elif word in generic:
                continue
            elif not is_named:
                doubts[word] = 1.3 * unlike * self._caution
            elif word in beside and vocabulary.asked(word) < 0.8:
                doubts[word] = 1.4 * unlike  # it may well be the rest of a longer name
            else:
                doubts[word] = 0.6 * unlike * self._caution * (1 - 0.7 * vocabulary.asked(word))
        doubt = sum(doubts.values())
        if named < _NAMES_A_RELATION and not any(label[:1].isdigit() for label in labels):
            # Nothing suggests that the path ends at the place or the date that is asked for.
            doubt += self._caution * any(fit[word] < _DETOUR for word in fit if word.key in ("where", "when"))
        if len({fact.relation for fact in path}) > 1:
            # Where the fact asked for is missing, retrieval finds a detour to another entity's.
            doubt += self._caution * (not all(self._is_asked(fact, asking, likeness) for fact in path))
        starts = [entity for entity in entities if entity.label in labels]
        is_exact = any(self._is_exact(example.question, words, entity) for entity in starts)
        doubt += not is_exact and all(self._is_guess(words, entity) for entity in starts)
        return doubt, named, tuple(word for word, share in doubts.items() if share > 0.1), is_exact

    def _is_asked(self, fact: Fact, words: Sequence[Word], likeness: dict[str, np.ndarray]) -> bool:
        """By its relation, or by the kind of thing at an end, as "team" asks for "Payments Team"."""
        kinds = {stem(word) for label in (fact.head, fact.tail) for word in words_of(label)[1:][-1:]}
        rows = self._rows[fact.relation]
        return any(word.stem in kinds or likeness[word.key][rows].max() >= _DETOUR for word in words)

    def _involved(self, example: Example, labels: set[str]) -> tuple[list[Entity], list[int]]:
        """The question's entities that are on the path or next to it, and the relations that lead to them."""
        graph, entities, rows = self._graph, [], []
        on_path = [graph.find(node.id) for node in example.subgraph.nodes if node.label in labels]
        for entity in example.entities:
            if entity.label in labels:
                entities.append(entity)
            elif (number := graph.find(entity.id)) is not None:
                slots = [
                    slot for end in on_path if end is not None for slot in graph.slots_between(end, number)
                ]
                rows += [slot >> 1 for slot in slots]
                entities += [entity] * bool(slots)
        return entities, rows

    def _generic(self, words: Sequence[Word]) -> set[Word]:
        """Words for what the whole graph is about, such as "film" in a graph of films."""
        if not words:
            return set()
        vectors = word_vectors(self._embedder, [word.key for word in words])
        cosines = vectors @ self._names.word_vectors.T
        is_generic = (np.median(cosines, 1) > 0.27) & (cosines.max(1) < _NAMES_A_RELATION)
        return {word for word, generic in zip(words, is_generic, strict=True) if generic}

    def are_guesses(self, question: str, words: Sequence[Word], entities: Sequence[Entity]) -> bool:
        return all(not self._is_exact(question, words, e) and self._is_guess(words, e) for e in entities)

    def _is_exact(self, question: str, words: Sequence[Word], entity: Entity) -> bool:
        mention = [word for word in words if word.is_in([entity])]
        if not mention or key_of(name := spelled(question, mention)) == key_of(entity.label):
            return True
        return any(found.id == entity.id and found.score == 1 for found in self._linker.search(name, 5))

    def _is_guess(self, words: Sequence[Word], entity: Entity) -> bool:
        """A surname or a misspelt name is one thing. "The Fly" for "Return of the Fly" is another."""
        mention = [word for word in words if word.is_in([entity])]
        said, full = [word.stem for word in mention], [stem(word) for word in words_of(entity.label)]
        if [word for word in full if word not in JOINTS] == [word for word in said if word not in JOINTS]:
            return entity.score < _SURE_LINK
        is_cut_title = len(full) > len(said) and not JOINTS.isdisjoint(full)
        least = _CLEAR_LINK if is_cut_title else _SURE_LINK - 0.1
        may_be_chance = is_cut_title or self._graph.num_entities > _MANY_ENTITIES
        return entity.score < least or (may_be_chance and self._vocabulary.are_everyday(mention))

    def _beside_unclear_names(self, words: Sequence[Word], entities: Sequence[Entity]) -> set[Word]:
        """Without capitals, nothing shows where a name such as "dead man running" ends."""
        beside = set()
        for entity in entities:
            inside = [position for position, word in enumerate(words) if word.is_in([entity])]
            mention = [words[position] for position in inside]
            is_unclear = entity.score < _CLEAR_LINK or self._vocabulary.are_everyday(mention)
            if mention and is_unclear and not any(word.is_capital for word in mention):
                beside |= neighbours(words, inside[0], inside[-1] + 1)
        return beside


def _candidates(subgraph: Subgraph) -> list[Node]:
    """Retrieval's answers, best first. A node that it only passed through counts for half."""
    scores = [node.score for node in subgraph.nodes]
    for edge in subgraph.edges:
        for start, end in ((edge.head, edge.tail), (edge.tail, edge.head)):
            if subgraph.nodes[start].linked and not subgraph.nodes[end].linked:
                scores[end] = max(scores[end], edge.score / 2)
    nodes = (replace(node, score=score) for node, score in zip(subgraph.nodes, scores, strict=True) if score)
    return sorted(nodes, key=lambda node: -node.score)
