"""Looking around a graph: an entity's facts, and questions worth asking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fid_kg.graph.view import GraphView
from fid_kg.records import Edge, Entity, Node, Subgraph, readable
from fid_kg.retrieval.linking import QuestionLinker
from fid_kg.retrieval.wording import PREPOSITIONS

_LONGEST_LABEL = 32  # in a suggested question


class Neighbour(NamedTuple):
    relation: str
    is_tail: bool  # the fact leads from the entity to this neighbour
    entity: int


def find_entities(linker: QuestionLinker, text: str, limit: int = 10) -> list[Entity]:
    """People leave out a title's article when they search."""
    found = sorted(linker.search(text, limit) + linker.search(f"the {text}", limit), key=lambda e: -e.score)
    return list({entity.id: entity for entity in found}.values())[:limit] if text.strip() else []


def facts_about(graph: GraphView, entity: int, limit: int, offset: int = 0) -> list[Neighbour]:
    """The relations take turns, so that a hub's first page shows every kind of fact that it has."""
    slots = graph.slots([entity])
    row, neighbour = graph.follow(slots, offset + limit)
    place_in_slot = np.arange(len(row)) - row.searchsorted(row)
    slot = slots.slot[row]
    page = np.lexsort((slot, slot & 1, place_in_slot))[offset : offset + limit]
    page = page[np.lexsort((slot[page], slot[page] & 1))]
    return [
        Neighbour(graph.relation_labels[s >> 1], not s & 1, other)
        for s, other in zip(slot[page].tolist(), neighbour[page].tolist(), strict=True)
    ]


def surroundings(graph: GraphView, entities: Sequence[int], limit: int, *, linked: bool = True) -> Subgraph:
    """Up to `limit` facts that have one of the entities at an end."""
    positions = {entity: position for position, entity in enumerate(entities)}
    edges: dict[Edge, None] = {}
    for entity in entities:
        for relation, is_tail, other in facts_about(graph, entity, max(limit // len(entities), 2)):
            if len(edges) < limit:
                ends = positions[entity], positions.setdefault(other, len(positions))
                edges[Edge(ends[not is_tail], relation, ends[is_tail], 1.0)] = None
    nodes = (Node(graph.entity_id(e), graph.label(e), 0.0, linked and e in entities) for e in positions)
    return Subgraph(tuple(nodes), tuple(edges))


def draft_questions(graph: GraphView, count: int) -> list[tuple[str, str]]:
    """Questions about well-known entities, each with its subject. No two share a relation or a subject."""
    if not graph.num_facts:
        return []
    ranks = np.unique(np.geomspace(1, graph.num_entities, 200).astype(np.int64) - 1)
    slots = graph.slots(ranks)
    subjects: dict[int, list[int]] = {}
    for source, slot, size in zip(*(column.tolist() for column in slots[:3]), strict=True):
        if not slot & 1 and size <= 4 and not readable(graph.relation_labels[slot >> 1]).endswith(" a"):
            subjects.setdefault(slot >> 1, []).append(int(ranks[source]))
    commonest = sorted(subjects, key=lambda relation: -len(subjects[relation]))[:count]
    drafts: dict[str, str] = {}
    for relation in commonest:
        labels = [label for label in map(graph.label, subjects[relation]) if label not in drafts]
        # A name of several words is the least likely to be taken for something else.
        if label := min(
            labels, key=lambda label: (len(label) > _LONGEST_LABEL, " " not in label), default=""
        ):
            drafts[label] = _question(readable(graph.relation_labels[relation]), label)
    return sorted(
        ((text, label) for label, text in drafts.items()), key=lambda pair: pair[0].endswith("what?")
    )


def _question(relation: str, label: str) -> str:
    words = relation.split()
    is_owned = words[0] in ("has", *PREPOSITIONS) and len(words) > 1  # "has tags", "in language"
    words = words[1:] if is_owned or (words[0] in ("is", "was") and len(words) > 1) else words
    phrase, first, last = " ".join(words), words[0], words[-1]
    if last == "by":
        return f"Who was {label} {phrase}?"
    if phrase in ("born in", "located in", "based in"):
        return f"Where {'was' if first == 'born' else 'is'} {label} {first}?"
    is_verb = first.endswith(("ed", "s")) or first in ("won", "wrote", "made")
    if is_verb and not is_owned and (len(words) == 1 or last in PREPOSITIONS):
        return f"{label} {phrase} what?"
    if last in PREPOSITIONS:
        return f"What is {label} {phrase}?" if last in ("of", "in", "to") else f"Where is {label}'s {phrase}?"
    return f"What {'are' if last.endswith('s') else 'is'} the {phrase} of {label}?"
