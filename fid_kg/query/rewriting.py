"""Copy a query tree with changes, and keep trees within the size that every engine can take."""

from collections.abc import Callable
from dataclasses import replace
from operator import is_
from typing import Any, get_args

from fid_kg.errors import UserError
from fid_kg.query.tree import Anything, Closure, Compare, Intersect, Negate, Operator, Project, Query, Union

MAX_DEPTH = 100
MAX_NODES = 20_000


def any_of(parts: list[Query]) -> Query:
    return Negate(Anything()) if not parts else parts[0] if len(parts) == 1 else Union(tuple(parts))


def all_of(parts: list[Query]) -> Query:
    parts = [part for part in parts if not isinstance(part, Anything)]
    return Anything() if not parts else parts[0] if len(parts) == 1 else Intersect(tuple(parts))


def rewrite(query: Query, stand_in: Callable[[Any], Query | None], relation: Callable[[Any], Any]) -> Query:
    """`stand_in` gives a node's replacement, or None to go on into it. Shared nodes stay shared."""
    done: dict[int, Query] = {}

    def copy(node: Query) -> Query:
        if (new := done.get(id(node)) or stand_in(node)) is None:
            if type(node) is Project:
                new = Project(copy(node.source), relation(node.relation), node.inverse)
            elif type(node) is Intersect or type(node) is Union:
                new = type(node)(tuple(map(copy, node.parts)))
            elif type(node) is Negate:
                new = Negate(copy(node.source))
            elif type(node) is Closure:
                new = Closure(copy(node.source), tuple((relation(name), back) for name, back in node.steps))
            else:
                new = node
        done[id(node)] = new
        return new

    return copy(query)


def with_compared_relations(node: Query, relation: Any = None) -> Query:
    """Tell each comparison in a resolved tree whose values it tests, which says how 03/04/2001 is read."""
    if isinstance(node, Compare):
        return node if relation is None else Compare(node.operator, node.value, relation)
    if isinstance(node, Intersect):
        leading_here = (
            part.relation for part in node.parts if isinstance(part, Project) and not part.inverse
        )
        relation = next(leading_here, relation)
    elif isinstance(node, Project | Closure):
        relation = node.relation if isinstance(node, Project) and node.inverse else None
    children = tuple(with_compared_relations(child, relation) for child in node.children)
    if all(map(is_, children, node.children)):
        return node
    if isinstance(node, Intersect | Union):
        return type(node)(children)
    return replace(node, source=children[0])  # type: ignore[type-var]


def require_small(query: Query) -> None:
    """A shared node counts each time that it is used, since that is how often a proof may visit it."""
    level, nodes = [query], 1
    for _ in range(MAX_DEPTH):
        below: list[Query] = []
        for node in level:
            if not isinstance(node, Query):
                raise UserError(f"A query holds {node!r}, which is no node. Write Anchor({node!r}).")
            if isinstance(node, Intersect | Union) and not node.parts:
                raise UserError(f"A query holds an empty {type(node).__name__}. Give it a part.")
            if isinstance(node, Compare) and node.operator not in get_args(Operator):
                raise UserError(f"A comparison has {node.operator!r}. Use {', '.join(get_args(Operator))}.")
            below += node.children
            if nodes + len(below) > MAX_NODES:
                raise UserError(f"The query unfolds to more than {MAX_NODES:,} operations. Split it up.")
        if not below:
            return
        level, nodes = below, nodes + len(below)
    raise UserError(f"The query is more than {MAX_DEPTH} operations deep. Split it up.")
