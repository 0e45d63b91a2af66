import json as json_module
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import IndexFolder
from fid_kg.config.serve import AskConfig, Mode


def run(
    index: IndexFolder,
    question: str,
    /,
    *,
    json: bool = False,
    mode: Mode = "auto",
    options: Annotated[AskConfig | None, Parameter(name="*")] = None,
) -> None:
    """Answer one question and show the evidence.

    Parameters
    ----------
    question
        A question, or an open request such as "Describe X".
    json
        Print the answer and all its evidence as JSON.
    mode
        A few words from the reader, or text from the writer. Auto goes by the wording.
    """
    from fid_kg.pipeline import Pipeline

    answer = Pipeline.from_config(index, options).ask(question, mode=mode)
    print(json_module.dumps(answer.to_json(), indent=2, ensure_ascii=False) if json else answer)
