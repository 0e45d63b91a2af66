import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fid_kg.cli.arguments import IndexFolder, folder_of
from fid_kg.config.ngdb import SearchConfig


def run(
    index: IndexFolder,
    query: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    model: Annotated[Path | None, Parameter(validator=folder_of("ngdb"), alias="--predictor")] = None,
    predictions: int | None = None,
    json: bool = False,
    search: Annotated[SearchConfig | None, Parameter(name="*", group="Search")] = None,
) -> None:
    """Answer a SPARQL query, with a proof of each answer.

    Parameters
    ----------
    query
        The query, a file that holds it, or - to read it from standard input.
    model
        A run of `ngdb train`. Its predicted answers follow the known ones.
    predictions
        The most predicted answers. Default: 10, or as many as the query's LIMIT leaves room for.
    json
        Print the answers and their proofs as JSON.
    """
    from fid_kg.query.answers import QueryEngine
    from fid_kg.query.sparql.reading import query_text

    text = query_text(query)
    if model:
        QueryEngine.open(index).check(text)  # a mistake should not wait for torch
    result = QueryEngine.open(index, model, search).run(text, predictions=predictions)
    sys.stdout.writelines(f"{line}\n" for line in (result.json_lines() if json else result.lines()))
