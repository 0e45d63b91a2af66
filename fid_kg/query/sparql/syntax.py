"""Text -> rdflib's syntax tree.

Names and values are lifted out first, and numbers stand in their places. That lets a name be written as the
graph spells it, which SPARQL's grammar does not, and lets all queries of one shape share one parse.
"""

import re
from itertools import accumulate, chain, zip_longest
from threading import Lock
from typing import Any

from fid_kg.errors import UserError
from fid_kg.query.terms import NUMBER

MAX_CHARACTERS = 100_000
MAX_TERMS = 2_000
MAX_SIGNS = 1_000  # variables, brackets and operators
MAX_PATTERNS = 50
MAX_NESTING = 12

_REFUSED = {
    "OPTIONAL": "It never changes which entities answer a pattern, so leave it out",
    "SERVICE": "Only this graph is searched, and each answer comes with its label",
    "BIND": "To give a variable fixed values, use VALUES",
    "GRAPH": "An index holds one graph",
    "FROM": "An index holds one graph",
    "CONSTRUCT": "Use SELECT: each answer's proof lists its facts",
    "DESCRIBE": "Use SELECT, or `fid-kg ask` with 'Describe X'",
    "GROUP BY": "One COUNT(DISTINCT ?x) of all answers is the only aggregate",
    "HAVING": "One COUNT(DISTINCT ?x) of all answers is the only aggregate",
    "ORDER BY": "Known answers come in order of how many facts they have, and predicted ones by score",
    "INSERT": "Queries only read; change the files and run `fid-kg index` again",
    "DELETE": "Queries only read; change the files and run `fid-kg index` again",
}
_KEYWORDS = (
    "SELECT|DISTINCT|REDUCED|WHERE|AS|ASK|PREFIX|BASE|UNION|MINUS|FILTER|VALUES|UNDEF|NOT|IN|EXISTS|LIMIT|OFFSET|"
    r"BY|GROUP(?=\s+BY)|ORDER(?=\s+BY)|" + "|".join(word for word in _REFUSED if " " not in word)
)
# What separates two comparisons keeps `?a <5 && ?b> 3` from being read as a name.
_BRACKETED = r"<(?![\s=])(?:[^<>\n&|fF)]++|&(?!&)|\|(?!\|)|[fF](?!(?i:ilter)\s*\()|\)(?!\s*\#))*+>"
_PREFIXED = r"(?:[^\W\d_][\w-]{0,63}+(?:\.[\w-]{1,63}+){0,8})?:(?:\.*+(?:[\w:%-]|\\.))*+"
_TERM = re.compile(
    rf"""(
      \#[^\n\r]*+ | {_BRACKETED}
    | (?: \"\"\"(?:[^"\\]++|\\.|"(?!""))*+(?:\"\"\")? | '''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?
        | "(?:[^"\\\n]++|\\.)*+"? | '(?:[^'\\\n]++|\\.)*+'? )
      (?: @[A-Za-z][\w-]*+ | \^\^(?:<[^<>\s]*+>|{_PREFIXED}) )?
    | (?<![\w?$:]) (?=[\w:+.-]) (?!_:) (?:
        {_PREFIXED} | {NUMBER}(?!\w|[.-]\w)
      | (?!(?:a|(?i:{_KEYWORDS}))(?![\w-])|\w++\(|(?i:COUNT|YEAR)\s*+\() \w++(?:[.-]++\w++)*+ )
    )""",
    re.VERBOSE | re.DOTALL,
)
_REFUSAL = re.compile(rf"(?<![\w?$:])({'|'.join(_REFUSED)})\b".replace(" ", r"\s+"), re.IGNORECASE)
_PARSING = Lock()  # pyparsing finds out how to call each action by trial, and that is not safe in threads

Shape = tuple[str, ...]  # the text between the terms


class InvalidSyntax(Exception):
    def __init__(self, piece: int, offset: int, hint: str) -> None:
        self.piece, self.offset, self.hint = piece, offset, hint

    def located(self, text: str) -> UserError:
        """Pieces alternate between a shape's text and its terms."""
        position = sum(map(len, _TERM.split(text)[: self.piece])) + self.offset
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        rest = text[position:].partition("\n")[0].strip()
        where = f"from `{rest[:60]}` on" if rest else "at its end"
        return UserError(f"Line {line}, column {column}: the query is not valid SPARQL {where}. {self.hint}")


def lift_terms(text: str) -> tuple[Shape, list[str]]:
    """A comment is lifted like a term, and nothing stands in its place."""
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"The query has more than {MAX_CHARACTERS:,} characters. Split it up.")
    if not text.strip():
        raise UserError("The query is empty.")
    if not text.isascii():
        text = (
            text.encode(errors="replace").decode().replace("\xa0", " ")
        )  # half a surrogate; a web page's space
    pieces = _TERM.split(text)
    if len(pieces) > 2 * MAX_TERMS + 1:
        raise UserError(f"The query has more than {MAX_TERMS:,} names, values and comments. Split it up.")
    return tuple(pieces[::2]), pieces[1::2]


def syntax_tree(shape: Shape, comments: tuple[int, ...]) -> tuple[Any, Any]:
    """The prologue and the query. Term 3 is the IRI `<3>`, or `p3:` or 3 where the grammar demands that."""
    marks = ["" if number in comments else _mark(shape[number], number) for number in range(len(shape) - 1)]
    pieces = list(chain.from_iterable(zip_longest(shape, marks, fillvalue="")))
    text = "".join(pieces)
    _require_supported(text)

    from pyparsing import ParseBaseException
    from rdflib.plugins.sparql.parser import Query

    try:
        with _PARSING:
            prologue, query = Query.parse_with_tabs().parse_string(text, parse_all=True)
    except RecursionError:
        raise UserError("The query is nested too deeply. Split it up.") from None
    except ParseBaseException as error:
        starts = [0, *accumulate(map(len, pieces))]
        piece = max(number for number in range(len(pieces)) if starts[number] <= error.loc)
        raise InvalidSyntax(piece, 0 if piece % 2 else error.loc - starts[piece], _hint(text)) from None
    return prologue, query


def _mark(before: str, number: int) -> str:
    word = before.rstrip()[-8:].upper()
    if re.search(r"(?<![\w?$])(LIMIT|OFFSET)$", word):
        return f" {number} "
    return f" p{number}:" if re.search(r"(?<![\w?$])PREFIX$", word) else f"<{number}>"


def _require_supported(text: str) -> None:
    if match := _REFUSAL.search(text):
        word = " ".join(match[1].upper().split())
        raise UserError(f"{word} is not supported. {_REFUSED[word]}. If it is a name, write <{match[1]}>.")
    if len(re.findall(r"[?$]\w+|[^\s\w<>,]", text)) > MAX_SIGNS:
        raise UserError(f"The query has more than {MAX_SIGNS:,} variables, brackets and signs. Split it up.")
    if text.count(".") > MAX_PATTERNS:
        raise UserError(f"The query has more than {MAX_PATTERNS} triple patterns. Split it up.")
    depths = accumulate(1 if bracket in "({[" else -1 for bracket in re.findall(r"[][(){}]", text))
    if max(depths, default=0) > MAX_NESTING:
        raise UserError(f"The query's brackets are nested more than {MAX_NESTING} deep. Split it up.")


def _hint(text: str) -> str:
    for opening, closing in ("{}", "()", "[]"):
        if text.count(opening) != text.count(closing):
            return f"It has {text.count(opening)} '{opening}' and {text.count(closing)} '{closing}'."
    if not re.search(r"(?i)\b(SELECT|ASK)\b", text) or "{" not in text:
        return "A query looks like SELECT ?x WHERE { ?x <relation> <entity> }. For questions, use `ask`."
    if re.search(r"(?i)SELECT\s+(DISTINCT\s+)?COUNT", text):
        return "Write a count as SELECT (COUNT(DISTINCT ?x) AS ?n)."
    return (
        "A pattern has three parts and ends with '.'; a name with spaces or signs goes in <angle brackets>."
    )
