"""Labels for real questions, inferred from their capitals, their answers and their passages."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from benchmarks.default_linker.synthetic import Labelled
from entity_linking.fitting import UNKNOWN
from entity_linking.normalise import key_of
from fid_kg.retrieval.linking import QuestionLinker


def label_trivia(linker: QuestionLinker, questions: list[dict]) -> Iterator[Labelled]:
    """Each question as written, and every other one in lower case too, where the labels are no giveaway."""
    texts = [question["question"] for question in questions]
    for offset, words, rows in linker.linker.candidates(texts):
        columns = {**rows._asdict(), **rows.features}
        del columns["features"]
        by_text = defaultdict(list)
        values = zip(*(column.tolist() for column in columns.values()), strict=True)
        for text, row in zip(words.text[rows.first].tolist(), values, strict=True):
            by_text[offset + text].append(dict(zip(columns, row, strict=True)))
        for position, candidates in by_text.items():
            text, labels = texts[position], _label(linker, questions[position], candidates)
            yield Labelled(text, labels)
            if position % 2 and len(text.lower()) == len(text):
                yield Labelled(text.lower(), labels)


def _label(
    linker: QuestionLinker, question: dict, rows: list[dict[str, Any]]
) -> dict[tuple[int, int, int], int]:
    graph = linker.index.graph
    answers = {linker.resolve(answer) for answer in question["answers"][:8]} - {None}
    near_answer = set(graph.follow(graph.slots(sorted(answers)))[1].tolist())
    passage = key_of(" ".join(passage["text"] for passage in question["ctxs"]))
    labels, named = {}, []
    for row in rows:
        row["confirmed"] = row["entity"] in near_answer
        opens = row["first_capital"] or (row["opening_capital"] and row["usually_capitalised"] > 0.6)
        is_capitalised = opens and (row["last_capital"] or row["opens_text"] or row["verbatim"])
        stands_alone = not (row["previous_capital"] or row["next_capital"])
        if not is_capitalised or row["only_stop_words"] and not row["verbatim"]:
            if row["exact"] and (row["confirmed"] or row["verbatim"] and not row["one_word"]):
                labels[row["start"], row["end"], row["entity"]] = UNKNOWN
        elif row["exact"] or row["inflected"] and row["name_has_capital"]:
            named.append(row)
        elif stands_alone and (row["confirmed"] or key_of(graph.label(row["entity"])) in passage):
            named.append(row)

    owner, chosen = {}, []
    for row in sorted(named, key=_preference):
        span = range(row["first"], row["last"] + 1)
        if not any(word in owner for word in span):
            owner.update(dict.fromkeys(span, row))
            chosen.append(row)
    for row in chosen:
        is_piece = (row["previous_capital"] and row["first"] - 1 not in owner) or (
            row["next_capital"] and row["last"] + 1 not in owner
        )
        is_doubtful = row["one_word"] and not (row["is_label"] and row["verbatim"]) and row["degree"] < 0.5
        is_sure = row["confirmed"] or not (is_piece or is_doubtful)
        if is_sure or not (is_piece and row["one_word"]):
            labels[row["start"], row["end"], row["entity"]] = 1 if is_sure else UNKNOWN
    return labels


def _preference(row: dict[str, Any]) -> tuple:
    """The longest name; among namesakes, one beside the answer, and then the most prominent."""
    return row["first"] - row["last"], not row["exact"], not row["confirmed"], row["entity"]
