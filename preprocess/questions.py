"""Reads questions."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fid_kg.config.questions import QuestionsConfig
from fid_kg.records import Entity, Gold, Passage, Question


def read_questions(
    source: str | Path, config: QuestionsConfig | None = None
) -> Iterator[tuple[Question, Gold]]:
    config = config or QuestionsConfig()
    with Path(source).open(encoding="utf-8-sig") as stream:
        rows = (json.loads(line) for line in stream if line.strip())
        for number, row in enumerate(islice(rows, config.limit)):
            given = row.get("ctxs", row.get("passages"))
            passages = given and tuple(
                Passage(str(i), "", p) if isinstance(p, str) else Passage(str(i), p["title"], p["text"])
                for i, p in enumerate(given)
            )
            entities = tuple(Entity(e, e) for e in row["entities"]) if "entities" in row else None
            gold_entities = tuple(row["gold_entities"]) if "gold_entities" in row else None
            yield (
                Question(row["question"], str(row.get("id", number)), passages, entities),
                Gold(tuple(row.get("answers", ())), row.get("target"), gold_entities, row.get("type")),
            )
