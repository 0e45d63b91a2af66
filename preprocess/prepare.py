"""Questions to cached Examples."""

from dataclasses import asdict, replace
from pathlib import Path

from fid_kg.config.questions import PreprocessConfig, QuestionsConfig
from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.data import ExampleSet, batched, write_examples
from preprocess.questions import read_questions


def prepare(
    source: str | Path,
    out: str | Path,
    *,
    index: str | Path | None = None,
    questions: QuestionsConfig = QuestionsConfig(),
    retrieval: RetrievalConfig = RetrievalConfig(),
    config: PreprocessConfig = PreprocessConfig(),
) -> ExampleSet:
    from fid_kg.index.index import Index
    from fid_kg.retrieval.examples import ExampleBuilder

    opened = Index.open(index) if index else None
    builder = ExampleBuilder(opened, retrieval)
    examples = (
        replace(example, gold=gold)
        for batch in batched(read_questions(source, questions), 256)
        for example, (_, gold) in zip(builder.build([question for question, _ in batch]), batch, strict=True)
    )
    return write_examples(
        examples,
        out,
        scorer=config.scorer or "fid",
        retrieval=asdict(retrieval),
        index_fingerprint=opened and opened.fingerprint,
    )
