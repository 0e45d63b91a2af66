"""ExplaGraphs: whether two arguments agree, given a small graph that explains it."""

import re
from collections.abc import Iterable

from fid_kg.records import Gold, Question
from preprocess.adapters.base import Adapter, own_graph, row_id
from preprocess.sources.row import Row, brief
from preprocess.splits import Splits, graphqa_split

_STANCES = ("support", "counter")
_QUESTION = "Argument 1: {} Argument 2: {} Do argument 1 and argument 2 support or counter each other?"


def _triples(row: Row) -> list[tuple[str, str, str]]:
    text = row.required_text("graph")
    facts = [[part.strip() for part in fact.split(";")] for fact in re.split(r"\)\s*\(", text[1:-1])]
    if text[0] + text[-1] != "()" or not all(len(fact) == 3 and all(fact) for fact in facts):
        raise row.error(f"expected a graph such as (a; relation; b)(b; relation; c), found {brief(text)}.")
    return [(head, relation, tail) for head, relation, tail in facts]


class ExplaGraphsAdapter(Adapter):
    scorer = "explagraphs"

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.has("arg1")

    def parse(self, row: Row) -> tuple[Question, Gold]:
        text = _QUESTION.format(row.required_text("arg1"), row.required_text("arg2"))
        stance = (row.text("label") or "").lower()
        if stance and stance not in _STANCES:
            raise row.error(f"`label` must be support or counter, found {brief(stance)}.")
        question = Question(text, row_id(row), graph=own_graph(_triples(row)), choices=_STANCES)
        return question, Gold((stance,) if stance else ())

    def splits(self, rows: Iterable[Row]) -> Splits:
        return {name: set(part) for name, part in graphqa_split([row.number for row in rows]).items()}
