"""An answer with its evidence."""

from dataclasses import asdict, dataclass
from typing import Any

from fid_kg.records import Entity, Example, Fact, Passage, Prediction, Subgraph

NO_ANSWER = "No answer"


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str | None  # None when the evidence holds no answer
    confidence: float
    answers: tuple[str, ...]  # the answer and its peers, for a question that has many
    supported: bool
    entities: tuple[Entity, ...]
    citations: tuple[Fact, ...]  # the path from a question entity to the answer
    subgraph: Subgraph
    passages: tuple[Passage, ...]  # best first; the score is the share of the reader's attention

    @classmethod
    def of(cls, example: Example, prediction: Prediction) -> "Answer":
        scores = prediction.passage_scores or [passage.score for passage in example.passages]
        passages = [
            Passage(p.id, p.title, p.text, score) for p, score in zip(example.passages, scores, strict=True)
        ]
        return cls(
            question=example.question,
            answer=prediction.text,
            confidence=prediction.confidence,
            answers=prediction.answers,
            supported=prediction.supported,
            entities=example.entities,
            citations=prediction.citations,
            subgraph=example.subgraph,
            passages=tuple(sorted(passages, key=lambda passage: -(passage.score or 0))),
        )

    @property
    def facts(self) -> list[Fact]:
        return self.subgraph.facts()

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if name != "subgraph"}
        return {**fields, "facts": [asdict(fact) for fact in self.facts]}

    def __str__(self) -> str:
        if self.answer is None:
            return NO_ANSWER
        doubt = "" if self.supported else "; not found in the evidence"
        lines = [f"{self.answer}  (confidence {self.confidence:.2f}{doubt})"]
        if self.answers[1:]:
            lines.append(f"  also      {', '.join(self.answers[1:])}")
        lines += [f"  entity    {entity.label}" for entity in self.entities]
        lines += [f"  fact      {fact.head} -[{fact.relation}]-> {fact.tail}" for fact in self.citations]
        lines += [f"  passage   {passage.title}: {passage.text[:100]}" for passage in self.passages[:1]]
        return "\n".join(lines)
