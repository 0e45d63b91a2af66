"""SPARQL text -> a query tree, with what is wanted of its answers."""

from functools import lru_cache
from typing import Any, Literal, NamedTuple

from fid_kg.errors import UserError, did_you_mean
from fid_kg.query.rewriting import require_small, rewrite
from fid_kg.query.sparql.filters import Test, unwrapped, variable_name
from fid_kg.query.sparql.patterns import Group, add_values, read_group
from fid_kg.query.sparql.syntax import InvalidSyntax, Shape, lift_terms, syntax_tree
from fid_kg.query.terms import TYPE, Prefixes, Term, read_term
from fid_kg.query.tree import Anchor, Query

Form = Literal["select", "count", "ask"]
_SHAPES_KEPT = 256


class Statement(NamedTuple):
    query: Query  # its entities and relations are `Term`s
    form: Form = "select"
    variable: str | None = None
    limit: int | None = None
    offset: int = 0


class _Template(NamedTuple):
    """A statement with the numbers of terms in their places."""

    query: Query
    form: Form
    variable: str | None
    limit: int | None
    offset: int | None
    declarations: list[tuple[int | None, int]]  # a prefix, or None for BASE, and its IRI


def parse(text: str) -> Statement:
    shape, written = lift_terms(text)
    comments = tuple(number for number, term in enumerate(written) if term[0] == "#") if "#" in text else ()
    try:
        template = _template(shape, comments)
    except InvalidSyntax as error:
        raise error.located(text) from None
    prefixes = _prefixes(template, written) if template.declarations else ()

    def term(number: int) -> Term:
        return TYPE if number < 0 else read_term(written[number], prefixes)

    def filled(node: Query) -> Query | None:
        if type(node) is Anchor:
            return Anchor(term(node.entity))
        return node.against(term(node.term)) if type(node) is Test else None

    limit = None if template.limit is None else _whole(written[template.limit], "LIMIT")
    offset = 0 if template.offset is None else _whole(written[template.offset], "OFFSET")
    if template.form != "select" and (offset or limit == 0):
        raise UserError(f"{template.form.upper()} gives one row, and this LIMIT or OFFSET would drop it.")
    return Statement(rewrite(template.query, filled, term), template.form, template.variable, limit, offset)


def _whole(written: str, keyword: str) -> int:
    if not (written.isascii() and written.isdecimal() and len(written) <= 18):
        raise UserError(f"{keyword} is {written[:60]}. Give a whole number, 0 or more.")
    return int(written)


def _prefixes(template: _Template, written: list[str]) -> Prefixes:
    declared: dict[str, str] = {}
    for prefix, iri in template.declarations:
        name = "<:" if prefix is None else written[prefix]
        if not name.endswith(":") or written[iri][0] != "<":
            raise UserError("Declare a prefix as in PREFIX ex: <http://example.org/>.")
        base = (("<", declared["<"]),) if "<" in declared else ()
        namespace = written[iri][1:-1]
        declared[name[:-1]] = namespace if "://" in namespace else read_term(written[iri], base).ids[0]
    return tuple(declared.items())


@lru_cache(maxsize=_SHAPES_KEPT)
def _template(shape: Shape, comments: tuple[int, ...]) -> _Template:
    prologue, node = syntax_tree(shape, comments)
    group = read_group(node.where)
    if node.valuesClause is not None:
        add_values(group, node.valuesClause)
    form, variable = _wanted(node, group)
    try:
        query = group.values_of(variable)
    except RecursionError:
        raise UserError("The query's chain of patterns is too long. Split it up.") from None
    require_small(query)
    bounds = node.limitoffset or {}
    limit, offset = (int(bounds[name]) if name in bounds else None for name in ("limit", "offset"))
    declarations = [(int(each.prefix[1:]) if each.prefix else None, int(each.iri)) for each in prologue]
    return _Template(query, form, None if form == "ask" else variable, limit, offset, declarations)


def _wanted(node: Any, group: Group) -> tuple[Form, str]:
    if not group.variables:
        raise UserError(
            "The query has no pattern. Add one, as in SELECT ?x WHERE { ?x <relation> <entity> }."
        )
    if node.name == "AskQuery":
        return "ask", max(group.variables, key=group.variables.__getitem__)
    named = [variable for variable in group.variables if variable[0] == "?"]
    columns = node.projection or []
    if all(column.expr is None for column in columns):
        return "select", _one_of([f"?{column.var}" for column in columns] or named, named)
    if len(columns) > 1:
        raise UserError("Selecting an expression beside anything else is not supported. Select one thing.")
    return "count", _counted(unwrapped(columns[0].expr), group, named)


def _counted(node: Any, group: Group, named: list[str]) -> str:
    if isinstance(node, str) or node.name != "Aggregate_Count":
        is_call = not isinstance(node, str) and "_" in node.name
        what = f"{node.name.partition('_')[2].upper()}()" if is_call else "An expression"
        raise UserError(f"{what} in SELECT is not supported. Select ?x, or (COUNT(DISTINCT ?x) AS ?n).")
    variable = variable_name(unwrapped(node.vars))
    if not variable and node.vars != "*":
        raise UserError("COUNT of an expression is not supported. Count a variable.")
    if not (variable and node.distinct == "DISTINCT") and (group.may_repeat_rows or len(group.variables) > 1):
        raise UserError(
            "This COUNT would count rows, in which an entity may recur, and that is not supported. "
            f"Write COUNT(DISTINCT {variable or next(iter(named), '?x')})."
        )
    return _one_of([variable] if variable else named, named)


def _one_of(selected: list[str], named: list[str]) -> str:
    if not selected:
        raise UserError("The patterns have no variable to select. Add one, or use ASK.")
    if len(selected) > 1:
        raise UserError(
            f"Selecting several variables ({' '.join(selected[:5])}) is not supported. Select one: "
            "each answer comes with its label, and its proof shows values for the others."
        )
    if selected[0] not in named:
        raise UserError(
            f"{selected[0]} is selected, but no pattern binds it.{did_you_mean(selected[0], named)}"
        )
    return selected[0]
