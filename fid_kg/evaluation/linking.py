"""Precision and recall of linked entities."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class LinkingScore:
    """Counts over all questions. Gold entities that the graph lacks are not held against recall."""

    questions: int = 0
    linked: int = 0
    right: int = 0
    gold: int = 0
    gold_not_in_graph: int = 0

    @property
    def precision(self) -> float:
        return 100 * self.right / max(self.linked, 1)

    @property
    def recall(self) -> float:
        return 100 * self.right / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 200 * self.right / max(self.linked + self.gold, 1)

    def __str__(self) -> str:
        return f"precision {self.precision:.1f}, recall {self.recall:.1f}, F1 {self.f1:.1f}"


def score_links(pairs: Iterable[tuple[Collection[str], Collection[str | None]]]) -> LinkingScore:
    """Score each question's linked ids against its gold ids, among which None is one that the graph lacks."""
    questions = linked = right = gold = absent = 0
    for found, expected in pairs:
        known = set(expected) - {None}
        questions += 1
        linked += len(set(found))
        right += len(known.intersection(found))
        gold += len(known)
        absent += sum(entity is None for entity in expected)
    return LinkingScore(questions, linked, right, gold, absent)
