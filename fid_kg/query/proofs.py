"""Why an entity answers a query: the edges of its best derivation."""

from typing import NamedTuple, Protocol

from fid_kg.query.tree import Closure, Intersect, Project, Query, Union


class Step(NamedTuple):
    """An edge, in the direction in which the query follows it."""

    source: int
    slot: int
    target: int
    probability: float = 1.0
    predicted: bool = False


class Trace(Protocol):
    """What an engine keeps from answering one query."""

    def score(self, node: Query, entity: int) -> float: ...

    def steps(self, node: Project | Closure, entity: int) -> list[Step]:
        """The best way from the node's source to the entity, in order. Empty if there is none."""


def prove(node: Query, entity: int, trace: Trace) -> list[Step]:
    """The edges from the anchors to the entity. A negation or a comparison needs none."""
    if isinstance(node, Project | Closure):
        steps = trace.steps(node, entity)
        return [*prove(node.source, steps[0].source, trace), *steps] if steps else []
    if isinstance(node, Intersect):
        return list(dict.fromkeys(step for part in node.parts for step in prove(part, entity, trace)))
    if isinstance(node, Union):
        return prove(max(node.parts, key=lambda part: trace.score(part, entity)), entity, trace)
    return []
