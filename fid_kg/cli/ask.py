import json as json_module
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fid_kg.config.reader import InferenceConfig


def run(
    index: Path,
    question: str,
    /,
    *,
    inference: Annotated[InferenceConfig | None, Parameter(name="*")] = None,
    retriever: Path | None = None,
    method: Literal["auto", "expand", "khop", "pcst"] | None = None,
    max_facts: int | None = None,
    n_passages: int | None = None,
    json: bool = False,
) -> None:
    """Answer one question and show the evidence."""
    from fid_kg.pipeline import Pipeline

    options = {"retriever": retriever, "method": method, "max_facts": max_facts, "n_passages": n_passages}
    answer = Pipeline.open(index, inference, **options).ask(question)
    print(json_module.dumps(answer.to_json(), indent=2, ensure_ascii=False) if json else answer)
