"""What a query returns. Labels and proofs are made only for the answers that are read."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from fid_kg.graph.view import GraphView
from fid_kg.query.edges import Entities
from fid_kg.query.exact import ExactSearch, ExactTrace
from fid_kg.query.names import Names
from fid_kg.query.notes import notes_on
from fid_kg.query.proofs import Step
from fid_kg.query.sparql.statement import Form
from fid_kg.query.tree import Anchor

_PROOFS_AT_ONCE = 20_000
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class ProofFact(NamedTuple):
    """A fact as the graph states it, whichever way the query followed it."""

    head: str
    relation: str
    tail: str
    head_id: str
    tail_id: str
    predicted: bool
    probability: float

    def __str__(self) -> str:
        if self.predicted:
            return f"{self.head} ··{self.relation}··> {self.tail}  (predicted, {self.probability:.2g})"
        return f"{self.head} --{self.relation}--> {self.tail}"


class QueryAnswer(NamedTuple):
    id: str
    label: str
    score: float  # 1 for a known answer
    predicted: bool
    proof: list[ProofFact]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"proof": [fact._asdict() for fact in self.proof]}


class Prediction(NamedTuple):
    entity: int
    score: float
    proof: list[Step]


@dataclass(eq=False)
class QueryResult:
    """Iterating gives the known answers that LIMIT and OFFSET select, and then the predicted ones."""

    form: Form
    count: int  # of all known answers, whatever the LIMIT
    _names: Names = field(repr=False)
    _search: ExactSearch = field(repr=False)
    _known: Entities = field(repr=False)
    _predictions: Sequence[Prediction] = field(default=(), repr=False)
    _notes: Sequence[str] = field(default=(), repr=False)

    def __len__(self) -> int:
        return len(self._known) + len(self._predictions)

    def __bool__(self) -> bool:
        """For ASK, its answer."""
        return self.count > 0 or len(self) > 0

    @property
    def ids(self) -> list[str]:
        """The quickest way to read many answers."""
        graph = self._search.graph
        return graph.entity_ids(self._known) + [graph.entity_id(each.entity) for each in self._predictions]

    @property
    def anchors(self) -> list[str]:
        """The ids of the entities that the query's names were taken to mean."""
        named = (node.entity for node in self._search.query.walk() if isinstance(node, Anchor))
        return list(map(self._search.graph.entity_id, dict.fromkeys(named)))

    @cached_property
    def answers(self) -> list[QueryAnswer]:
        return list(self)

    @cached_property
    def notes(self) -> list[str]:
        return [*notes_on(self._search.query, self._names, is_empty=not self.count), *self._notes]

    def page(self, offset: int, size: int) -> tuple["QueryResult", int | None]:
        """Some of the known answers, and where the next page starts. The first has the predicted ones too."""
        end = offset + size
        part = replace(self, _known=self._known[offset:end], _predictions=() if offset else self._predictions)
        return part, end if end < len(self._known) else None

    def __iter__(self) -> Iterator[QueryAnswer]:
        graph = self._search.graph
        for start in range(0, len(self._known), _PROOFS_AT_ONCE):
            entities, naming = self._known[start : start + _PROOFS_AT_ONCE], _Naming(graph)
            for entity, proof in zip(
                entities.tolist(), ExactTrace(self._search).proofs(entities), strict=True
            ):
                yield QueryAnswer(*naming[entity], 1.0, False, naming.facts(proof))
        naming = _Naming(graph)
        for entity, score, proof in self._predictions:
            yield QueryAnswer(*naming[entity], score, True, naming.facts(proof))

    def summary(self) -> dict[str, Any]:
        truth = {"boolean": self.count > 0} if self.form == "ask" else {}
        return {"form": self.form, "count": self.count, **truth, "anchors": self.anchors, "notes": self.notes}

    def to_json(self) -> dict[str, Any]:
        return self.summary() | {"answers": [answer.to_json() for answer in self]}

    def json_lines(self) -> Iterator[str]:
        """`to_json` as text, with an answer on each line, without holding them all."""
        line = f'{json.dumps(self.summary(), ensure_ascii=False)[:-1]}, "answers": ['
        for position, answer in enumerate(self):
            yield line + "," * (position > 0)
            line = f"  {json.dumps(answer.to_json(), ensure_ascii=False)}"
        yield f"{line}\n]}}"

    def lines(self) -> Iterator[str]:
        """For a terminal, where a label must not act as a control sequence."""
        for answer in self:
            title = answer.label if answer.id == answer.label else f"{answer.label} [{answer.id}]"
            title += f"  (predicted, {answer.score:.2g})" if answer.predicted else ""
            yield "\n    ".join(_CONTROL.sub(" ", str(line)) for line in (title, *answer.proof))
        yield self._total()
        yield from self.notes

    def _total(self) -> str:
        if self.form != "select":
            return str(self.count) if self.form == "count" else "true" if self.count else "false"
        part = f"{len(self._known):,} of " if len(self._known) < self.count else ""
        predicted = f", {len(self._predictions):,} predicted" if self._predictions else ""
        return (
            "\n" * bool(len(self)) + f"{part}{self.count:,} known answer{'s' * (self.count != 1)}{predicted}"
        )

    def __str__(self) -> str:
        return "\n".join(self.lines())


class _Naming(dict[int, tuple[str, str]]):
    """Each entity's id and label."""

    def __init__(self, graph: GraphView) -> None:
        self._graph = graph

    def __missing__(self, entity: int) -> tuple[str, str]:
        names = self[entity] = self._graph.entity_id(entity), self._graph.label(entity)
        return names

    def facts(self, steps: list[Step]) -> list[ProofFact]:
        facts, relations = [], self._graph.relation_labels
        for source, slot, target, probability, predicted in steps:
            (head_id, head), (tail_id, tail) = (
                self[target if slot % 2 else source],
                self[source if slot % 2 else target],
            )
            facts.append(
                ProofFact(head, relations[slot // 2], tail, head_id, tail_id, predicted, probability)
            )
        return list(dict.fromkeys(facts))
