"""Property paths as operations on a set. A relation is still the number of its term."""

from typing import Any

from fid_kg.errors import UserError
from fid_kg.query.rewriting import any_of
from fid_kg.query.tree import Closure, Project, Query, Union

TYPE_TERM = -1  # the keyword `a`


def term_number(node: Any) -> int:
    """The term that stands in this place of the syntax tree."""
    if isinstance(node, str) and node.endswith("#type"):
        return TYPE_TERM
    if not isinstance(node, str) or not node.isdecimal():
        raise UserError("Lists in (round brackets) are not supported, and a name needs a space before it.")
    return int(node)


def follow(path: Any, source: Query, inverse: bool) -> Query:
    """Where the path leads from the source. If `inverse`, from its end to its start."""
    if isinstance(path, str):
        return Project(source, term_number(path), inverse)
    if path.name == "PathAlternative":
        return any_of([follow(part, source, inverse) for part in path.part])
    if path.name == "PathSequence":
        for part in reversed(path.part) if inverse else path.part:
            source = follow(part, source, inverse)
        return source
    if path.name == "PathEltOrInverse":
        return follow(path.part, source, not inverse)
    _require_element(path)
    if not path.mod:
        return follow(path.part, source, inverse)
    if path.mod == "?":
        return Union((source, follow(path.part, source, inverse)))
    steps, may_stay = _steps(path, inverse)
    reached = Closure(source, tuple(steps))
    return Union((source, reached)) if may_stay else reached


def has_one_way(path: Any) -> bool:
    """Whether SPARQL gives one row for a pair of ends, however many ways lie between them."""
    if isinstance(path, str) or path.mod:
        return True
    if isinstance(path.part, list):
        return len(path.part) == 1 and has_one_way(path.part[0])
    return has_one_way(path.part)


def _steps(path: Any, inverse: bool) -> tuple[list[tuple[int, bool]], bool]:
    """The single edges that a repeated path is made of, and whether it may have none."""
    if isinstance(path, str):
        return [(term_number(path), inverse)], False
    if path.name == "PathEltOrInverse":
        return _steps(path.part, not inverse)
    if path.name == "PathSequence" and len(path.part) > 1:
        raise UserError("* and + over a sequence, as in (p/q)+, are not supported. Repeat p, ^p or (p|q).")
    if path.name in ("PathSequence", "PathAlternative"):
        parts = [_steps(part, inverse) for part in path.part]
        return [step for steps, _ in parts for step in steps], any(may_stay for _, may_stay in parts)
    _require_element(path)
    steps, may_stay = _steps(path.part, inverse)
    return steps, may_stay or path.mod in ("?", "*")


def _require_element(path: Any) -> None:
    if path.name != "PathElt":
        raise UserError("Negated property sets, as in !p, are not supported. List the relations: (p|q).")
