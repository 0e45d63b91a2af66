"""CommonsenseQA, in its official and its hub layout. OpenBookQA and ARC share them."""

from fid_kg.records import Gold, Question
from preprocess.adapters.base import Adapter, row_id
from preprocess.sources.row import Row


class CommonsenseQaAdapter(Adapter):
    scorer = "choice"

    @staticmethod
    def recognises(row: Row) -> bool:
        return (row.has("answerkey") and row.has("choices")) or isinstance(row.get("question"), dict)

    def parse(self, row: Row) -> tuple[Question, Gold]:
        body = row.child(row.get("question")) if isinstance(row.get("question"), dict) else row
        text = body.required_text("stem", "question", "questionstem")
        choices = {
            each.required_text("label"): each.required_text("text") for each in body.children("choices")
        }
        if not choices:
            raise row.error('there are no `choices`. Expected [{"label": "A", "text": "..."}, ...].')
        key = row.text("answerkey")
        if key is not None and key not in choices:
            raise row.error(f"`answerKey` is {key!r}, but the choices are {', '.join(choices)}.")
        gold = Gold(
            answers=(choices[key],) if key else (),
            entities=body.texts("questionconcept"),
            extra={"choices": choices},
        )
        return Question(text, row_id(row), choices=tuple(choices.values())), gold
