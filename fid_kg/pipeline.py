"""The Python front door: open an index, ask, get an Answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fid_kg.answer import Answer
from fid_kg.config.reader import InferenceConfig
from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.errors import UserError
from fid_kg.folders import kind_of, read_manifest
from fid_kg.index.index import Index
from fid_kg.models.inference import predict
from fid_kg.models.loading import load_for_inference
from fid_kg.models.reader import Reader
from fid_kg.records import Question
from fid_kg.retrieval.examples import ExampleBuilder


class Pipeline:
    def __init__(self, index: Index, inference: InferenceConfig, retrieval: RetrievalConfig) -> None:
        if inference.graph == "shuffled":
            raise UserError(
                "--graph shuffled is a control for `evaluate`; one question has no other's graph."
            )
        self.index, self.inference, self.retrieval = index, inference, retrieval
        self.builder = ExampleBuilder(index, retrieval)

    @classmethod
    def open(
        cls, index: str | Path, model: str | Path | InferenceConfig | None = None, **retrieval: Any
    ) -> "Pipeline":
        """`retrieval` takes RetrievalConfig's fields. Those left out, or None, are as the run was trained."""
        if not isinstance(model, InferenceConfig):
            model = InferenceConfig(model=str(model)) if model else InferenceConfig()
        recorded = (
            read_manifest(model.model, "run").get("retrieval") if kind_of(model.model) == "run" else None
        )
        changes = {name: value for name, value in retrieval.items() if value is not None}
        if "retriever" in changes:
            changes = {"method": "auto", **changes, "retriever": Path(changes["retriever"])}
        elif "method" in changes:
            changes["retriever"] = None
        return cls(Index.open(index), model, replace(RetrievalConfig.from_json(recorded or {}), **changes))

    @cached_property
    def reader(self) -> Reader:
        return load_for_inference(self.inference)

    def ask(self, question: str | Question) -> Answer:
        return self.ask_many([question])[0]

    def ask_many(self, questions: Sequence[str | Question]) -> list[Answer]:
        """Faster than asking one by one, with the same answers."""
        asked = [Question(question) if isinstance(question, str) else question for question in questions]
        if not all(question.text.strip() for question in asked):
            raise UserError("The question is empty.")
        examples = self.builder.build(asked)
        return list(map(Answer.of, examples, predict(self.reader, examples, self.inference)))
