from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import IndexFolder
from fid_kg.config.serve import AskConfig


def run(index: IndexFolder, /, *, options: Annotated[AskConfig | None, Parameter(name="*")] = None) -> None:
    """Talk to a graph in the terminal. Type /help for the commands."""
    from fid_kg.pipeline import Pipeline
    from fid_kg.serve.terminal import chat

    chat(Pipeline.from_config(index, options))
