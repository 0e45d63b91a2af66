from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import IndexFolder
from fid_kg.config.linking import LinkingConfig
from fid_kg.config.questions import QuestionsConfig
from fid_kg.config.retrieval import RetrieverConfig, RetrieverTrainingConfig
from fid_kg.errors import UserError
from fid_kg.progress import result


def run(
    index: IndexFolder,
    /,
    *questions: str,
    out: Path,
    dev: str | None = None,
    retriever: Annotated[RetrieverConfig | None, Parameter(name="*", group="Retriever")] = None,
    training: Annotated[RetrieverTrainingConfig | None, Parameter(name="*", group="Training")] = None,
    linking: Annotated[LinkingConfig | None, Parameter(name="*", group="Linking")] = None,
    reading: Annotated[QuestionsConfig | None, Parameter(name="*", group="Questions")] = None,
) -> None:
    """Learn multi-hop retrieval from questions and answers. Run the same command again to resume.

    Parameters
    ----------
    questions
        Files of questions with their answers, or names of Hugging Face data sets.
    out
        The run's folder, for `--retriever`.
    dev
        Questions that choose the best checkpoint.
    """
    if not questions:
        raise UserError("Name at least one file of questions after the index.")
    from fid_kg.training.retriever import train_retriever
    from preprocess.questions import read_questions

    pairs = (pair for source in questions for pair in read_questions(source, reading))
    dev_pairs = read_questions(dev, reading) if dev else ()
    progress = train_retriever(index, pairs, out, retriever, training, linking=linking, dev=dev_pairs)
    best = "" if progress.best_score is None else f"; best dev hits@1 {progress.best_score:.1f}"
    result(f"{out}: {progress.step:,} steps in {progress.seconds:,.0f} s{best}")
