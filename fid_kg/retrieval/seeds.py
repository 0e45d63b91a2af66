"""The entities from which retrieval starts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from fid_kg.graph.view import GraphView
from fid_kg.records import Entity
from fid_kg.retrieval.wording import content_words

MAX_SEEDS = 8
_IRREGULAR = {"person": "people", "child": "children", "foot": "feet", "leaf": "leaves", "shelf": "shelves"}


@dataclass(frozen=True, slots=True)
class Seed:
    entity: int
    start: int = -1  # the mention, in characters; -1 where the question has none
    end: int = -1
    score: float = 1.0
    is_choice: bool = False  # mentioned by an answer choice, not by the question

    def overlaps(self, other: "Seed") -> bool:
        return self.entity == other.entity or (self.start < other.end and other.start < self.end)


def seeds_of(graph: GraphView, text: str, entities: Iterable[Entity], is_choice: bool = False) -> list[Seed]:
    seeds: dict[int, Seed] = {}
    for entity in sorted(entities, key=lambda entity: -entity.score):
        if (number := graph.find(entity.id)) is None:
            continue
        span = (entity.start, entity.end) if entity.start >= 0 else find_name(text, graph.label(number))
        start, end = (-1, -1) if is_choice else span
        seeds.setdefault(number, Seed(number, start, end, min(max(entity.score, 0.01), 1.0), is_choice))
    return list(seeds.values())[:MAX_SEEDS]


def find_name(text: str, name: str) -> tuple[int, int]:
    """Where the text says a name, or its plural, as whole words; (-1, -1) if it does not."""
    words = re.findall(r"[^\W_]+", name)
    if not words:
        return -1, -1
    plural = _IRREGULAR.get(words[-1].lower()) or re.sub("man$", "men", re.sub("y$", "ies", words[-1]))
    if not any(form.lower() in text.lower() for form in (words[-1], plural)):  # spares compiling a pattern
        return -1, -1
    last = f"({re.escape(words[-1])}(e?s)?|{re.escape(plural)})"
    pattern = r"(?<![^\W_])" + r"[\W_]+".join([*map(re.escape, words[:-1]), last]) + r"(?![^\W_])"
    match = re.search(pattern, text, re.IGNORECASE)
    return match.span() if match else (-1, -1)


def seeds_by_name(graph: GraphView, text: str) -> list[Seed]:
    """Linking for a question's own graph, which has no alias index. Nodes of one name are all linked."""
    content = set(content_words(text))
    seeds = []
    for entity in range(graph.num_entities):
        start, end = find_name(text, graph.label(entity))
        if start >= 0 and not content.isdisjoint(content_words(text[start:end])):
            seeds.append(Seed(entity, start, end))
    return seeds
