"""Our own question rows, which include DPR's and FiD's, and DPR's question files."""

from string import ascii_uppercase
from typing import Any

from fid_kg.records import Entity, Gold, Passage, Question, Subgraph
from preprocess.adapters.base import Adapter, own_graph, row_id
from preprocess.sources.row import QUESTION_FIELDS, Row, brief, is_list

_ANSWER_FIELDS = ("answers", "answer", "goldanswers", "goldanswer", "goldenanswers", "correctanswer")


def _passages(row: Row) -> tuple[Passage, ...] | None:
    # DPR's `positive_ctxs` and `has_answer` were chosen by the answer, so they are never read.
    items = row.items("ctxs", "passages", "contexts", "context", "passage")
    if items is None:
        return None
    return tuple(_passage(row, item, str(position)) for position, item in enumerate(items))


def _passage(row: Row, item: Any, position: str) -> Passage:
    if not isinstance(item, dict):
        return Passage(position, "", row.as_text(item, "passages"))
    fields = row.child(item)
    if not fields.has("text", "contents"):
        raise row.error(f"a passage has no `text`: {brief(item)}.")
    return Passage(
        fields.text("id", "docid", "passageid") or position,
        fields.text("title") or "",
        fields.text("text", "contents") or "",
        fields.real("score"),
    )


def _entities(row: Row, question: str) -> tuple[Entity, ...] | None:
    items = row.items("entities")
    if items is None:
        return None
    if not any(isinstance(item, dict) for item in items):
        return tuple(Entity(name, name) for name in row.texts("entities") or ())
    return tuple(
        _entity(row.child(item if isinstance(item, dict) else {"id": item}), question) for item in items
    )


def _entity(fields: Row, question: str) -> Entity:
    name = fields.required_text("id", "label")
    start, end, score = fields.real("start"), fields.real("end"), fields.real("score")
    span = (-1, -1) if start is None or end is None or start < 0 else (int(start), int(end))
    if not span[0] <= span[1] <= len(question):
        raise fields.error(f"the span {span} of {name!r} is outside the question. Count in characters.")
    return Entity(name, fields.text("label") or name, *span, 1.0 if score is None else score)


def _graph(row: Row) -> Subgraph | None:
    items = row.items("graph")
    if items is None:
        return None
    triples = []
    for item in items:
        parts = [item.get(key) for key in ("head", "relation", "tail")] if isinstance(item, dict) else item
        if not isinstance(parts, list | tuple) or len(parts) != 3:
            raise row.error(f"`graph` must list [head, relation, tail], found {brief(item)}.")
        head, relation, tail = (row.as_text(part, "graph") for part in parts)
        triples.append((head, relation, tail))
    return own_graph(triples)


def _gold_entities(row: Row) -> tuple[str, ...] | None:
    names = ("goldentities", "qentity")
    items = row.items(*names)
    if items and all(isinstance(item, dict) for item in items):
        return tuple(entity.required_text("id", "label") for entity in row.children(*names))
    return row.texts(*names)


class PlainAdapter(Adapter):
    @staticmethod
    def recognises(row: Row) -> bool:
        return True

    def parse(self, row: Row) -> tuple[Question, Gold]:
        row.required_text(*QUESTION_FIELDS)
        text = row.text(*QUESTION_FIELDS) or ""  # not stripped: the spans of `entities` count from its start
        choices = row.texts("choices", "options") or ()
        target = row.text("target")
        answers = self.answers(row) or ((target,) if target else ())
        lettered = dict(zip(ascii_uppercase, choices, strict=False))
        answers = tuple(answer if answer in choices else lettered.get(answer, answer) for answer in answers)
        question = Question(text, row_id(row), _passages(row), _entities(row, text), _graph(row), choices)
        return question, Gold(answers, target, _gold_entities(row), row.text("type"))

    def answers(self, row: Row) -> tuple[str, ...] | None:
        return row.texts(*_ANSWER_FIELDS)


class DprQuestionsAdapter(PlainAdapter):
    """`*.qa.csv`: a question, a tab and a Python list of answers."""

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.has("answerlist")

    def answers(self, row: Row) -> tuple[str, ...] | None:
        cell = row.get("answerlist", *_ANSWER_FIELDS)
        if isinstance(cell, str) and not is_list(cell):
            raise row.error(f"expected a list of answers such as ['a', 'b'], found {brief(cell)}.")
        return row.texts("answerlist", *_ANSWER_FIELDS)


class WebQspAdapter(PlainAdapter):
    """GraphQA's rows, each with its own graph. `q_entity` is an annotation, so retrieval does not see it."""

    scorer = "webqsp"

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.has("qentity") and row.has("graph")
