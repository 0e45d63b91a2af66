from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import Questions
from fid_kg.config.questions import PreprocessConfig, QuestionsConfig
from fid_kg.config.retrieval import RetrievalConfig


def run(
    questions: Questions,
    /,
    *,
    out: Path,
    index: Path | None = None,
    reading: Annotated[QuestionsConfig | None, Parameter(name="*", group="Questions")] = None,
    retrieval: Annotated[RetrievalConfig | None, Parameter(name="*", group="Retrieval")] = None,
    running: Annotated[PreprocessConfig | None, Parameter(name="*")] = None,
) -> None:
    """Turn questions into examples for training and evaluation.

    Parameters
    ----------
    out
        The folder to write. The same command resumes after an interruption.
    index
        Where entities, facts and missing passages are looked up.
    """
    from preprocess.prepare import prepare
    from preprocess.report import describe

    config = running or PreprocessConfig()
    examples = prepare(questions, out, index=index, questions=reading, retrieval=retrieval, config=config)
    print(f"Wrote {out} (format: {examples.manifest['format']}, scorer: {examples.manifest['scorer']})")
    print(describe(examples.manifest["report"]))
