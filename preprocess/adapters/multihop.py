"""MetaQA and PathQuestion: lines of text that name the question's entity and all its answers."""

import re
from collections.abc import Iterable

from fid_kg.records import Gold, Question
from preprocess.adapters.base import Adapter, row_id
from preprocess.sources.row import QUESTION_FIELDS, Row, brief
from preprocess.splits import Splits, hashed_split


class MetaQaAdapter(Adapter):
    """The brackets around a mention are an annotation: they leave the question and become its gold entity."""

    scorer = "list"

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.has("bracketedquestion")

    def parse(self, row: Row) -> tuple[Question, Gold]:
        text = row.required_text(*QUESTION_FIELDS, "bracketedquestion")
        gold_entities = None
        # The outermost pair, since a title may hold brackets of its own.
        if mention := re.fullmatch(r"([^\[]*)\[(.+)\]([^\]]*)", text):
            text, gold_entities = "".join(mention.groups()), (mention[2],)
        return Question(text, row_id(row)), Gold(row.texts("answers", "answer") or (), entities=gold_entities)


def _path(row: Row) -> list[str]:
    """Entities and relations in turn, from the question's entity to one answer."""
    steps = row.required_text("path").partition("#<end>")[0].split("#")
    if len(steps) < 3:
        raise row.error(f"expected a path such as a#relation#b, found {brief(row.get('path'))}.")
    return steps


class PathQuestionAdapter(Adapter):
    scorer = "list"

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.has("pathanswers")

    def parse(self, row: Row) -> tuple[Question, Gold]:
        path, cell = _path(row), row.required_text("pathanswers")
        # A name may hold parentheses, so only the path tells where the first one ends.
        if not (cell.startswith(f"{path[-1]}(") and cell.endswith("/)")):
            raise row.error(f"expected answers such as {path[-1]}({path[-1]}/other/), found {brief(cell)}.")
        names = dict.fromkeys([path[-1], *cell[len(path[-1]) + 1 : -2].split("/")])
        answers = tuple(name.replace("_", " ") for name in names)
        gold = Gold(answers, entities=(path[0],), type=f"{len(path) // 2}-hop")
        return Question(row.required_text("question"), row_id(row)), gold

    def splits(self, rows: Iterable[Row]) -> Splits:
        """By the path's start and relations, which keeps a question's rewordings and answers together."""
        parts: Splits = {"train": set(), "dev": set(), "test": set()}
        for row in rows:
            path = _path(row)
            parts[hashed_split("#".join([path[0], *path[1::2]]))].add(row.number)
        return parts
