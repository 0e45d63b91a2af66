"""A group of patterns -> the set of values that one of its variables takes.

Each pattern, filter or UNION is a condition on some variables. Where conditions and variables form a tree,
hanging it from the wanted variable gives the query tree. Anything else is refused.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fid_kg.errors import UserError
from fid_kg.query.rewriting import all_of, any_of
from fid_kg.query.sparql.filters import Restriction, restrictions, variable_name
from fid_kg.query.sparql.paths import follow, has_one_way, term_number
from fid_kg.query.tree import Anchor, Anything, Negate, Query

_TREES_ONLY = "Only tree-shaped queries are supported"


@dataclass(eq=False)
class Condition:
    variables: list[str]
    values_of: Callable[[str, dict[str, Query]], Query]  # one variable's, given the sets of the others


@dataclass
class Group:
    conditions: list[Condition] = field(default_factory=list)
    variables: dict[str, bool] = field(default_factory=dict)  # those in scope: does every row bind each?
    may_repeat_rows: bool = False

    def add(self, condition: Condition, variables: dict[str, bool]) -> None:
        self.conditions.append(condition)
        self.bind(variables)

    def bind(self, variables: dict[str, bool]) -> None:
        for variable, is_certain in variables.items():
            self.variables[variable] = is_certain or self.variables.get(variable, False)

    def values_of(self, root: str, given: dict[str, Query] | None = None) -> Query:
        conditions = [*self.conditions, *(_within(*pair) for pair in (given or {}).items())]
        about: dict[str, list[Condition]] = defaultdict(list)
        for condition in conditions:
            for variable in condition.variables:
                about[variable].append(condition)
        reached, used = {root}, set()

        def grow(variable: str) -> Query:
            parts = []
            for condition in about[variable]:
                if condition in used:
                    continue
                used.add(condition)
                shared = [each for each in condition.variables if each != variable and len(about[each]) > 1]
                if again := reached.intersection(shared):
                    raise _cycle(variable, min(again))
                reached.update(shared)
                parts.append(condition.values_of(variable, {each: grow(each) for each in shared}))
            return all_of(parts)

        query = grow(root)
        if apart := [condition.variables for condition in conditions if condition not in used]:
            named = [variable for variables in apart for variable in variables if variable[0] == "?"]
            what = f"The pattern with {named[0]}" if named else "A pattern without a named variable"
            raise UserError(
                f"{what} shares no variable with the patterns around {_shown(root)}. "
                "Connect them, or check the variables' spelling."
            )
        return query


def read_group(node: Any, outer: frozenset[str] = frozenset()) -> Group:
    """`outer` holds the variables whose values an enclosing EXISTS puts in."""
    if node.name == "SubSelect":
        raise UserError("Subqueries are not supported. Write their patterns in the outer query.")
    group, filters = Group(), []
    for part in node.part or ():
        if part.name == "TriplesBlock":
            terms = [term for triples in part.triples for term in triples]
            for start in range(0, len(terms), 3):
                _add_triple(group, *terms[start : start + 3])
        elif part.name == "GroupOrUnionGraphPattern":
            _add_union(group, [read_group(branch, outer) for branch in part.graph])
        elif part.name == "MinusGraphPattern":
            _add_minus(group, part.graph, outer)
        elif part.name == "InlineData":
            add_values(group, part)
        else:
            filters.append(part.expr)
    for expression in filters:  # a filter sees its whole group, wherever it stands
        for variable, query in restrictions(expression, lambda inner: _exists(group, inner, outer)):
            if variable not in group.variables:
                raise UserError(
                    f"A FILTER tests {variable}, which no pattern between the same braces binds. "
                    "Move the FILTER next to that pattern, or check the spelling."
                )
            group.conditions.append(_within(variable, query))
    return group


def _within(variable: str, query: Query) -> Condition:
    return Condition([variable], lambda *_: query)


def _add_triple(group: Group, head: Any, path: Any, tail: Any) -> None:
    if predicate := variable_name(path):
        raise UserError(
            f"{predicate} stands for a relation, which is not supported. Name one, or several: p|q."
        )
    start, end = variable_name(head), variable_name(tail)
    if start and start == end:
        raise UserError(f"A pattern leads from {_shown(start)} back to itself, a cycle. {_TREES_ONLY}.")
    if not start and not end:
        start = f"_:{term_number(head)}/"  # no query can spell it
        group.conditions.append(_within(start, Anchor(term_number(head))))

    def values_of(variable: str, given: dict[str, Query]) -> Query:
        other, term = (end, tail) if variable == start else (start, head)
        return follow(
            path, given.get(other, Anything()) if other else Anchor(term_number(term)), variable == start
        )

    variables = [variable for variable in (start, end) if variable]
    group.add(Condition(variables, values_of), dict.fromkeys(variables, True))
    group.may_repeat_rows |= not has_one_way(path)


def _add_union(group: Group, branches: list[Group]) -> None:
    if len(branches) == 1:
        group.conditions += branches[0].conditions
        group.bind(branches[0].variables)
        group.may_repeat_rows |= branches[0].may_repeat_rows
        return
    variables = {
        variable: all(each.variables.get(variable) for each in branches)
        for branch in branches
        for variable in branch.variables
    }

    def values_of(variable: str, given: dict[str, Query]) -> Query:
        if loose := [each for each in (variable, *given) if not variables[each]]:
            raise UserError(
                f"{_shown(loose[0])} is used outside a UNION, but only some of its branches bind it. "
                "Bind it in each, or move what uses it into the branch."
            )
        return any_of([branch.values_of(variable, given) for branch in branches])

    group.add(Condition(list(variables), values_of), variables)
    group.may_repeat_rows = True


def _add_minus(group: Group, node: Any, outer: frozenset[str]) -> None:
    if outer:
        raise UserError("MINUS inside EXISTS is not supported. Write FILTER NOT EXISTS in its place.")
    removed = read_group(node)
    variable = _only_shared("MINUS", removed, set(group.variables), "the patterns before it")
    group.conditions.append(_within(variable, Negate(removed.values_of(variable))))


def _exists(group: Group, node: Any, outer: frozenset[str]) -> Restriction:
    inner = read_group(node, visible := outer.union(group.variables))
    variable = _only_shared("EXISTS", inner, visible, "the patterns between the same braces")
    return variable, inner.values_of(variable)


def _only_shared(keyword: str, inner: Group, visible: set[str] | frozenset[str], others: str) -> str:
    shared = [variable for variable in inner.variables if variable in visible]
    if not shared:
        raise UserError(
            f"{keyword} shares no variable with {others}, so it says nothing about their answers."
        )
    if len(shared) > 1:
        raise UserError(
            f"{keyword} shares both {_shown(shared[0])} and {_shown(shared[1])} with {others}, "
            f"which makes a cycle. {_TREES_ONLY}."
        )
    return shared[0]


def add_values(group: Group, node: Any) -> None:
    if len(node.var or ()) != 1:
        raise UserError("VALUES is supported for one variable at a time.")
    terms = []
    for row in node.value or ():
        if not isinstance(row, str) and len(row) != 1:
            raise UserError("A row of VALUES must hold one value for its one variable.")
        if (term := row if isinstance(row, str) else row[0]) == "UNDEF":
            raise UserError("UNDEF is not supported. Leave out the VALUES to allow any entity.")
        terms.append(term_number(term))
    variable = f"?{node.var[0]}"
    group.add(_within(variable, any_of([Anchor(term) for term in terms])), {variable: True})
    group.may_repeat_rows = True


def _cycle(one: str, other: str) -> UserError:
    return UserError(
        f"{_shown(one)} and {_shown(other)} are connected in two ways, which makes a cycle. {_TREES_ONLY}: "
        "drop one of the patterns, or give one end a new variable."
    )


def _shown(variable: str) -> str:
    return variable if variable[0] == "?" else "a blank node"
